import type { SimulatedArea } from "./area.js";

/** Every area that the simulator drives. */
export const AREAS: readonly SimulatedArea[] = [];
