import { spawnSync } from "node:child_process";
import { existsSync } from "node:fs";
import { classPathOf, jarsDir } from "./jars.js";

const VERSION = "4.1.0";
const NAME = `kafka-${VERSION}`;

export function canRunKafkaJars() {
  const major = /version "(\d+)/.exec(
    spawnSync("java", ["-version"], { encoding: "utf8" }).stderr ?? "",
  )?.[1];
  return Number(major) >= 17 && (existsSync(jarsDir(NAME)) || spawnSync("mvn", ["--version"]).status === 0);
}

export function kafkaClassPath() {
  return classPathOf(NAME, [`org.apache.kafka:kafka_2.13:${VERSION}`, "org.slf4j:slf4j-simple:1.7.36"]);
}
