import { create } from "@bufbuild/protobuf";
import fc from "fast-check";
import { expect, test } from "vitest";
import { NewJobSchema } from "../../gen/muster/v1/job_service_pb.js";
import { shortened, writtenOut } from "./like-previous.js";

const LONG = ["a", "b"].map((letter) => letter.repeat(400_000));
const job = (name: string, index?: number) =>
  create(NewJobSchema, { spec: { name, array: index === undefined ? undefined : { id: "a", index } } });

test("jobs that are shortened and written out again are the same", () => {
  const jobs = fc.array(fc.tuple(fc.constantFrom(...LONG), fc.option(fc.nat(9), { nil: undefined })));
  fc.assert(
    fc.property(jobs, (terms) => {
      const all = terms.map((each) => job(...each));
      expect(writtenOut(shortened(all))).toEqual(all);
    }),
    { numRuns: 30 },
  );
  const sent = shortened([0, 1, 2].map((index) => job(LONG[0], index)));
  expect(sent.map(({ spec }) => spec.name.length)).toEqual([400_000, 0, 0]);
});

test("a job that is like the previous one needs one, and has no spec of its own", () => {
  const like = (name: string) => ({ ...job(name, 1), likePrevious: true });
  expect(() => writtenOut([like("")])).toThrow("jobs[0].likePrevious");
  expect(() => writtenOut([job("a", 0), like("b")])).toThrow("jobs[1].spec");
});
