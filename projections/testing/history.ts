import { toBinary } from "@bufbuild/protobuf";
import { World } from "../../domain/workflows/testing/world.js";
import { EventSchema } from "../../gen/muster/v1/event_pb.js";
import { createProjector, openDatabase } from "../database.js";
import { Views } from "../views.js";

/** A world, and read models in memory that follow it on request. */
export class History {
  readonly world = new World();
  readonly #db = openDatabase(":memory:");
  readonly #project = createProjector(this.#db);
  readonly views = new Views(this.#db);
  position = 0;
  #projected = 0;

  /** Projects the world's new events, one at a time. `gap` leaves positions out first, as a payload's chunks do. */
  catchUp(gap = 0, afterEach = () => {}): Views {
    for (const [index, event] of this.world.events.slice(this.#projected).entries()) {
      this.position += 1 + (index === 0 ? gap : 0);
      const end = { position: this.position, offset: 0, hash: "" };
      this.#project([{ events: [toBinary(EventSchema, event)], end }]);
      afterEach();
    }
    this.#projected = this.world.events.length;
    return this.views;
  }
}
