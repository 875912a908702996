import { setTimeout as sleep } from "node:timers/promises";
import kafkajs, { type Broker } from "kafkajs";
import type { Logger } from "../../support/logger.js";
import type { Candidate, Election } from "../election.js";
import { Link, rootCause } from "./link.js";
import type { TopicOptions } from "./options.js";
import type { Session } from "./session.js";

/** The least that a broker allows by default. A dead writer is missed after so long. */
const SESSION_TIMEOUT_MS = 6_000;
/** The others hear of a new round through their heartbeats. */
const HEARTBEAT_MS = 250;
const LEAVE_PATIENCE_MS = 1_000;
const RETRY_MS = 1_000;
const ROUND_IS_OVER = ["REBALANCE_IN_PROGRESS", "ILLEGAL_GENERATION", "UNKNOWN_MEMBER_ID"];

const { MemberAssignment, MemberMetadata } = kafkajs.AssignerProtocol;

interface Member {
  readonly memberId: string;
  readonly memberMetadata: Buffer;
}

/** What kafkajs's types leave out of its broker object. */
interface Coordinator extends Broker {
  joinGroup(request: object): Promise<{ generationId: number; memberId: string; members: Member[] }>;
  syncGroup(request: object): Promise<{ memberAssignment: Buffer }>;
  heartbeat(request: object): Promise<unknown>;
  leaveGroup(request: object): Promise<unknown>;
}

export const groupOf = (topic: string): string => `${topic}.writer`;

/**
 * An election by a consumer group: the member that is assigned the partition is chosen. It speaks the
 * group protocol itself, because kafkajs's consumer would also fetch, and beats only between fetches.
 */
export class KafkaGroup implements Election {
  readonly #link: Link<Coordinator>;
  readonly #groupId: string;
  #memberId = "";
  /** Undefined between rounds. */
  #generationId: number | undefined;
  #resigning = false;
  #closed = false;

  constructor(
    private readonly options: TopicOptions,
    private readonly logger: Logger,
  ) {
    this.#groupId = groupOf(options.topic);
    this.#link = new Link(options, (session) => this.#findCoordinator(session));
  }

  join(candidate: Candidate): void {
    void this.#run(candidate);
  }

  resign(): void {
    this.#resigning = true;
  }

  async close(): Promise<void> {
    this.#closed = true;
    this.#link.close();
    if (!this.#memberId) return;
    // On connections of its own, since a join holds up all that is sent behind it.
    const link = new Link(this.options, (session) => this.#findCoordinator(session));
    const left = link.run((coordinator) => this.#leave(coordinator), LEAVE_PATIENCE_MS).catch(() => {});
    await Promise.race([left, sleep(LEAVE_PATIENCE_MS, undefined, { ref: false })]);
    link.close();
  }

  async #findCoordinator({ cluster }: Session): Promise<Coordinator> {
    await cluster.connect();
    await cluster.addTargetTopic(this.options.topic);
    return (await cluster.findGroupCoordinator({ groupId: this.#groupId })) as Coordinator;
  }

  async #run(candidate: Candidate): Promise<void> {
    for (let complaint = ""; !this.#closed; ) {
      try {
        await this.#link.run((coordinator) => this.#step(coordinator, candidate));
        complaint = "";
        if (this.#generationId !== undefined) await sleep(HEARTBEAT_MS, undefined, { ref: false });
      } catch (error) {
        const { message } = error as Error;
        if (this.#closed) return;
        if (message !== complaint)
          this.logger.error(
            { group: this.#groupId, cause: message },
            "cannot take part in choosing the writer",
          );
        complaint = message;
        await sleep(RETRY_MS, undefined, { ref: false });
      }
    }
  }

  async #step(coordinator: Coordinator, candidate: Candidate): Promise<void> {
    try {
      if (this.#resigning) await this.#leave(coordinator);
      else if (this.#generationId === undefined) await this.#takePart(coordinator, candidate);
      else await coordinator.heartbeat({ ...this.#membership(), groupGenerationId: this.#generationId });
    } catch (error) {
      const { type } = rootCause(error);
      if (!ROUND_IS_OVER.includes(type)) throw error;
      this.#generationId = undefined;
      if (type === "UNKNOWN_MEMBER_ID") this.#memberId = "";
    }
  }

  #membership(): { groupId: string; memberId: string } {
    return { groupId: this.#groupId, memberId: this.#memberId };
  }

  async #leave(coordinator: Coordinator): Promise<void> {
    if (this.#memberId) await coordinator.leaveGroup(this.#membership());
    this.#memberId = "";
    this.#generationId = undefined;
    this.#resigning = false;
  }

  async #takePart(coordinator: Coordinator, candidate: Candidate): Promise<void> {
    const { topic } = this.options;
    const userData = Buffer.from(String(candidate.claim()));
    const { generationId, memberId, members } = await coordinator.joinGroup({
      ...this.#membership(),
      sessionTimeout: SESSION_TIMEOUT_MS,
      rebalanceTimeout: SESSION_TIMEOUT_MS,
      groupProtocols: [
        { name: "muster", metadata: MemberMetadata.encode({ version: 0, topics: [topic], userData }) },
      ],
    });
    this.#memberId = memberId;
    const { memberAssignment } = await coordinator.syncGroup({
      ...this.#membership(),
      generationId,
      groupAssignment: assign(members, topic),
    });
    this.#generationId = generationId;
    if (this.#resigning || this.#closed) return;
    candidate.onOutcome(MemberAssignment.decode(memberAssignment)?.assignment[topic]?.length === 1);
  }
}

/** The present writer keeps the partition. Only the round's leader is told the members. */
function assign(members: readonly Member[], topic: string): object[] {
  const claimOf = ({ memberMetadata }: Member): number =>
    Number(MemberMetadata.decode(memberMetadata)?.userData);
  const [chosen] = members.toSorted(
    (a, b) => claimOf(b) - claimOf(a) || a.memberId.localeCompare(b.memberId),
  );
  return members.map((member) => ({
    memberId: member.memberId,
    memberAssignment: MemberAssignment.encode({
      version: 0,
      assignment: member === chosen ? { [topic]: [0] } : {},
      userData: Buffer.alloc(0),
    }),
  }));
}
