export * from "../../infra/text/time.js";
