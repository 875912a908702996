import fc from "fast-check";

// Property tests are repeatable. MUSTER_TEST_SEED explores other cases.
fc.configureGlobal({ seed: Number(process.env.MUSTER_TEST_SEED ?? 1) });
