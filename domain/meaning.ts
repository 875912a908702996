/**
 * The versions of what events mean. A snapshot, or the read models, of another version are built again from the
 * whole log. `npm run meaning` raises them, and a test fails when the meaning has changed and they have not.
 */
export const MEANING = { state: 6, readModels: 5 };
