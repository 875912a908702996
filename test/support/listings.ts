/** For `JSON.parse`. A queue's decayed usage moves with the clock, so no two calls give the same. */
export const lessUsage = (key, value) => (key === "usage" ? undefined : value);
