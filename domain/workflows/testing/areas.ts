import { tfDataArea } from "../../tf-data/testing/area.js";
import type { SimulatedArea } from "./area.js";

/** Every area that the simulator drives. */
export const AREAS: readonly SimulatedArea[] = [tfDataArea];
