export * from "../../infra/text/words.js";
