// Java programs from Maven, fetched on first use and kept in .cache.
import { execFile } from "node:child_process";
import { existsSync, mkdirSync, mkdtempSync, renameSync, rmSync, writeFileSync } from "node:fs";
import { dirname, join } from "node:path";
import { fileURLToPath } from "node:url";
import { promisify } from "node:util";

export const jarsDir = (name: string) => fileURLToPath(new URL(`../../.cache/${name}`, import.meta.url));

function dependency(coordinates: string) {
  const [group, artifact, version] = coordinates.split(":");
  return `<dependency><groupId>${group}</groupId><artifactId>${artifact}</artifactId><version>${version}</version></dependency>`;
}

/** Each artifact is GROUP:NAME:VERSION. Maven fetches them once, from wherever its settings say. */
export async function classPathOf(name: string, artifacts: string[]): Promise<string> {
  const jars = jarsDir(name);
  if (existsSync(jars)) return join(jars, "*");
  mkdirSync(dirname(jars), { recursive: true });
  const cwd = mkdtempSync(`${jars}-download-`);
  try {
    const pom = `<project xmlns="http://maven.apache.org/POM/4.0.0">
  <modelVersion>4.0.0</modelVersion>
  <groupId>muster</groupId><artifactId>test-jars</artifactId><version>1</version>
  <dependencies>${artifacts.map(dependency).join("")}</dependencies>
</project>`;
    writeFileSync(join(cwd, "pom.xml"), pom);
    const goal = "org.apache.maven.plugins:maven-dependency-plugin:3.8.1:copy-dependencies";
    await promisify(execFile)("mvn", ["-B", "-q", goal, "-DincludeScope=runtime", "-DoutputDirectory=jars"], {
      cwd,
    });
    renameSync(join(cwd, "jars"), jars);
  } catch (error) {
    // Another test file may have got there first.
    if (!existsSync(jars)) throw new Error(`Maven could not fetch ${name}: ${error.stdout || error.message}`);
  } finally {
    rmSync(cwd, { recursive: true, force: true });
  }
  return join(jars, "*");
}
