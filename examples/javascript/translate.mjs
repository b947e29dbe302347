// Runs a character-level model from `s2s export --single-file`: node translate.mjs MODEL.onnx TEXT...
import { readFile } from "node:fs/promises";
import * as ort from "onnxruntime-web";
import protobuf from "protobufjs";

const [UNKNOWN, START, END] = [0, 2, 3];
const [path, ...lines] = process.argv.slice(2);
const bytes = await readFile(path);
const session = await ort.InferenceSession.create(bytes);

// ONNX Runtime's JavaScript API does not give a model's metadata, so it is read from the file.
const schema = "message M { repeated E metadata = 14; } message E { optional string key = 1; optional string value = 2; }";
const entries = protobuf.parse(schema).root.lookupType("M").decode(bytes).metadata;
const metadata = (key) => JSON.parse(entries.find((entry) => entry.key === key).value);
const { source, target } = metadata("spec");
const idOf = new Map(metadata("source_tokens").map((token, id) => [token, id]));
const targetTokens = metadata("target_tokens");
if (source.kind !== "characters") throw new Error(`this example cannot make ${source.kind} tokens`);

function encode(line) {
  let text = line.trim().replace(/\s+/g, " ");
  if (source.unicode_form !== "none") text = text.normalize(source.unicode_form);
  if (source.lowercase && source.case_rules) text = text.replace(/I\u0307|İ/g, "i");
  if (source.lowercase && source.case_rules === "turkic") text = text.replaceAll("I", "ı");
  const ids = [...text].map((character) => idOf.get(source.lowercase ? character.toLowerCase() : character) ?? UNKNOWN);
  if (source.reverse) ids.reverse();
  return [...(source.start_token ? [START] : []), ...ids, ...(source.end_token ? [END] : [])];
}

async function translate(line) {
  if (!line.trim()) return "";
  const ids = BigInt64Array.from(encode(line), BigInt);
  const result = await session.run({ source: new ort.Tensor("int64", ids, [1, ids.length]) });
  const best = Array.from(result.ids.data.slice(0, Number(result.lengths.data[0])), Number);
  const tokens = best.filter((id) => id !== END).map((id) => targetTokens[id]);
  if (target.reverse) tokens.reverse();
  return tokens.join(target.kind === "whitespace" ? " " : "").normalize("NFC");
}

for (const line of lines) console.log(await translate(line));
