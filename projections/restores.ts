import type { Projection } from "./projection.js";

/** The positions of the restores for which the cell is held. */
export const restoresProjection: Projection = {
  schema: `
    CREATE TABLE restores (position INTEGER PRIMARY KEY);`,

  prepare(db) {
    const hold = db.prepare("INSERT INTO restores VALUES (?)");
    const resume = db.prepare("DELETE FROM restores");
    return ({ position, event: { area } }) => {
      if (area.case !== "cell") return;
      if (area.value.kind.case === "cellRestored") hold.run(position);
      if (area.value.kind.case === "cellResumed") resume.run();
    };
  },
};
