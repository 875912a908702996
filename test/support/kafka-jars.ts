import { execFile, spawnSync } from "node:child_process";
import { existsSync, mkdirSync, mkdtempSync, renameSync, rmSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { fileURLToPath } from "node:url";
import { promisify } from "node:util";

const VERSION = "4.1.0";
const CACHE = fileURLToPath(new URL("../../.cache", import.meta.url));
const JARS = join(CACHE, `kafka-${VERSION}`);

const dependency = (group, artifact, version) =>
  `<dependency><groupId>${group}</groupId><artifactId>${artifact}</artifactId><version>${version}</version></dependency>`;

const POM = `<project xmlns="http://maven.apache.org/POM/4.0.0">
  <modelVersion>4.0.0</modelVersion>
  <groupId>muster</groupId><artifactId>test-kafka</artifactId><version>1</version>
  <dependencies>
    ${dependency("org.apache.kafka", "kafka_2.13", VERSION)}
    ${dependency("org.slf4j", "slf4j-simple", "1.7.36")}
  </dependencies>
</project>`;

export function canRunKafkaJars() {
  const major = /version "(\d+)/.exec(
    spawnSync("java", ["-version"], { encoding: "utf8" }).stderr ?? "",
  )?.[1];
  return Number(major) >= 17 && (existsSync(JARS) || spawnSync("mvn", ["--version"]).status === 0);
}

/** Apache Kafka's class path. Maven fetches it once, from wherever its settings say. */
export async function kafkaClassPath() {
  if (!existsSync(JARS)) await download();
  return join(JARS, "*");
}

async function download() {
  mkdirSync(CACHE, { recursive: true });
  const cwd = mkdtempSync(`${JARS}-download-`);
  try {
    writeFileSync(join(cwd, "pom.xml"), POM);
    const goal = "org.apache.maven.plugins:maven-dependency-plugin:3.8.1:copy-dependencies";
    await promisify(execFile)("mvn", ["-B", "-q", goal, "-DincludeScope=runtime", "-DoutputDirectory=jars"], {
      cwd,
    });
    renameSync(join(cwd, "jars"), JARS);
  } catch (error) {
    // Another test file may have got there first.
    if (!existsSync(JARS)) throw new Error(`Maven could not fetch Kafka: ${error.stdout || error.message}`);
  } finally {
    rmSync(cwd, { recursive: true, force: true });
  }
}
