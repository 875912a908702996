/** Past every position. */
export const NOW = Number.MAX_SAFE_INTEGER;
