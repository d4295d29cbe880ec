// Loads a trace into Perfetto's engine, and prints the one text value that a query gives.
// usage: node trace_query.js ENGINE_FOLDER TRACE SQL
"use strict";
const fs = require("node:fs");
const path = require("node:path");
const vm = require("node:vm");

const [folder, trace, sql] = process.argv.slice(2);

// Field and method numbers of Perfetto's trace_processor.proto.
const APPEND = 1, FINALIZE = 2, QUERY = 3;
const RPC = { stream: 1, sequence: 1, request: 2, fatalError: 5, traceData: 101, queryArgs: 103, queryResult: 203 };
const RESULT = { error: 2, batch: 3, stringCells: 5 };

const varint = (n) => (n < 128 ? [n] : [(n & 127) | 128, ...varint(n >>> 7)]);
const number = (field, value) => Buffer.from([...varint(field << 3), ...varint(value)]);
const bytes = (field, data) => Buffer.concat([Buffer.from([...varint((field << 3) | 2), ...varint(data.length)]), data]);

// The values of one length-delimited field, in all of `messages`.
function fields(messages, wanted) {
  const found = [];
  for (const data of messages) {
    let at = 0;
    const next = () => {
      for (let value = 0, scale = 1; ; scale *= 128) {
        value += (data[at] & 127) * scale;
        if (data[at++] < 128) return value;
      }
    };
    while (at < data.length) {
      const tag = next();
      const length = (tag & 7) === 0 ? next() * 0 : (tag & 7) === 2 ? next() : (tag & 7) === 1 ? 8 : 4;
      if (tag >> 3 === wanted) found.push(data.subarray(at, at + length));
      at += length;
    }
  }
  return found;
}

// The engine expects a web worker, and fetches its WebAssembly synchronously.
class XMLHttpRequest {
  open(_, url) {
    this.file = path.join(folder, path.basename(url));
  }
  send() {
    this.status = 200;
    this.response = new Uint8Array(fs.readFileSync(this.file)).buffer;
  }
}
const log = { log: console.error, warn: console.error, error: console.error, assert: console.assert };
const worker = { XMLHttpRequest, WorkerGlobalScope: class {}, location: { href: "file:///engine_bundle.js" } };
Object.assign(worker, { self: worker, console: log, Uint8Array, URL, TextDecoder, performance, crypto, setTimeout });
vm.runInNewContext(fs.readFileSync(path.join(folder, "engine_bundle.js"), "utf8"), worker);

setTimeout(() => {
  const replies = [];
  const port = { postMessage: (data) => replies.push(Buffer.from(data)) };
  worker.onmessage({ data: port });
  const requests = [
    [APPEND, bytes(RPC.traceData, fs.readFileSync(trace))],
    [FINALIZE, Buffer.alloc(0)],
    [QUERY, bytes(RPC.queryArgs, bytes(1, Buffer.from(sql)))],
  ];
  requests.forEach(([method, body], index) => {
    const request = Buffer.concat([number(RPC.sequence, index), number(RPC.request, method), body]);
    port.onmessage({ data: bytes(RPC.stream, request) });
  });
  const messages = fields([Buffer.concat(replies)], RPC.stream);
  const results = fields(messages, RPC.queryResult);
  const errors = [...fields(messages, RPC.fatalError), ...fields(results, RESULT.error)].join("");
  if (errors) throw new Error(errors);
  console.log(fields(fields(results, RESULT.batch), RESULT.stringCells).join("").replaceAll("\0", ""));
});
