// Prints TypeScript declarations for the API's JSON, so that the dashboard is checked against the
// protos. It reads what `buf build proto --output -#format=json` prints.

import { json } from "node:stream/consumers";

const PACKAGE = "weir.v1";
const TYPES = {
  TYPE_STRING: "string",
  TYPE_BYTES: "string",
  TYPE_BOOL: "boolean",
  ".google.protobuf.Timestamp": "string",
  ".google.protobuf.Duration": "string",
  ".google.protobuf.Struct": "Record<string, any>",
};

const local = (name) => name.replace(`.${PACKAGE}.`, "v1.");
const typeOf = ({ type, typeName }) => TYPES[typeName ?? type] ?? local(typeName ?? "number");

function field(described, maps) {
  const { name, label, type, typeName, oneofIndex } = described;
  const map = maps.find((entry) => typeName?.endsWith(`.${entry.name}`));
  if (map) return `${name}: Record<string, ${typeOf(map.field[1])}>;`;
  if (label === "LABEL_REPEATED") return `${name}: ${typeOf(described)}[];`;
  const mayBeAbsent = type === "TYPE_MESSAGE" || oneofIndex !== undefined;
  return `${name}${mayBeAbsent ? "?" : ""}: ${typeOf(described)};`;
}

function declarations(messages = [], enums = []) {
  const message = ({ name, field: fields = [], nestedType = [], enumType }) => {
    const maps = nestedType.filter((nested) => nested.options?.mapEntry);
    return `interface ${name} { ${fields.map((it) => field(it, maps)).join(" ")} }
      namespace ${name} { ${declarations(nestedType, enumType)} }`;
  };
  const union = ({ name, value }) =>
    `type ${name} = "${value.map((it) => it.name).join('" | "')}";`;
  return [...messages.map(message), ...enums.map(union)].join("\n");
}

const calls = ({ name: service, method }) =>
  method.map(
    ({ name, inputType, outputType }) =>
      `"${service}/${name}": { request: ${local(inputType)}; response: ${local(outputType)} };`,
  );

const files = (await json(process.stdin)).file.filter((file) => file.package === PACKAGE);
console.log(`declare namespace v1 {
${files.map((file) => declarations(file.messageType, file.enumType)).join("\n")}
interface Calls { ${files.flatMap((file) => (file.service ?? []).flatMap(calls)).join("\n")} }
}`);
