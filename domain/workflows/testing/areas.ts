import { simulatedAccess } from "../../access/testing/simulated.js";
import { simulatedCoordination } from "../../coordination/testing/simulated.js";
import { tfDataArea } from "../../tf-data/testing/area.js";
import { federationArea } from "../federation/testing/area.js";
import type { SimulatedArea } from "./area.js";
import { JOBS } from "./random-jobs.js";
import { LAB } from "./random-lab.js";
import { RESERVATIONS } from "./random-reservations.js";
import { RESTORES } from "./random-restores.js";

/** Every area that the simulator drives. */
export const AREAS: readonly SimulatedArea[] = [
  simulatedAccess,
  JOBS,
  LAB,
  RESTORES,
  federationArea,
  RESERVATIONS,
  tfDataArea,
  simulatedCoordination,
];
