// Lets the suite steer KafkaJS: node driver.js HOST:PORT.
// The line protocol is described in ../../README.md.
const { randomUUID } = require("node:crypto");
const { createInterface } = require("node:readline");
const kafkajs = require("kafkajs");

/**
 * The arguments of every operation, a way to report events, and a promise that a stop fulfils.
 * @typedef {{
 *   topic: string, partition: number, partitions: number, offset: number, timestamp: number,
 *   batches: Sent[][], acks: number, idempotent: boolean, codec: string,
 *   configs: Record<string, string>, group: string, also?: string, session_ms: number,
 *   isolation: string, transactional_id: string, timeout_ms: number, source: string,
 *   steps: { do: string, records: Sent[], offset: number }[],
 *   emit: (kind: string, value: unknown) => void, stopped: Promise<void>,
 * }} Request
 * @typedef {{
 *   partition: number, timestamp: number, key: string | null, value: string | null, headers: [string, string][],
 * }} Sent
 * @typedef {(r: Request) => Promise<unknown>} Operation
 */

const { CompressionTypes } = kafkajs;
// @ts-expect-error: the package has no type declarations.
kafkajs.CompressionCodecs[CompressionTypes.Snappy] = require("kafkajs-snappy");
/** @type {Record<string, kafkajs.CompressionTypes>} */
const codecs = { none: CompressionTypes.None, gzip: CompressionTypes.GZIP, snappy: CompressionTypes.Snappy };

const kafka = new kafkajs.Kafka({
  brokers: [process.argv[2]],
  connectionTimeout: 30_000,
  logLevel: kafkajs.logLevel.WARN,
  logCreator: () => (entry) => console.error(JSON.stringify(entry.log)),
});

/** @type {(sent: Sent) => kafkajs.Message} */
function toMessage({ partition, timestamp, key, value, headers: pairs }) {
  /** @type {Record<string, string[]>} */
  const headers = {};
  for (const [name, text] of pairs) (headers[name] ??= []).push(text);
  return { partition, timestamp: String(timestamp), key, value, headers };
}

/** @type {Operation} */
async function produce(r) {
  const producer = kafka.producer({ idempotent: r.idempotent, createPartitioner: kafkajs.Partitioners.DefaultPartitioner });
  await producer.connect();
  try {
    const offsets = [];
    for (const batch of r.batches) {
      const messages = batch.map(toMessage);
      const replies = await producer.send({ topic: r.topic, acks: r.acks, compression: codecs[r.codec], messages });
      const next = Object.fromEntries(replies.map((reply) => [reply.partition, Number(reply.baseOffset)]));
      offsets.push(...batch.map((sent) => next[sent.partition]++));
    }
    return offsets;
  } finally {
    await producer.disconnect();
  }
}

/** @type {(r: Request) => Promise<void>} */
async function transact(r) {
  const producer = kafka.producer({
    transactionalId: r.transactional_id,
    transactionTimeout: r.timeout_ms,
    idempotent: true,
    maxInFlightRequests: 1,
    createPartitioner: kafkajs.Partitioners.DefaultPartitioner,
  });
  await producer.connect();
  try {
    let open;
    for (const step of r.steps) {
      if (step.do === "begin") open = await producer.transaction();
      else if (!open) throw new Error(`${step.do} before begin`);
      else if (step.do === "send") await open.send({ topic: r.topic, messages: step.records.map(toMessage) });
      else if (step.do === "offset") {
        const topics = [{ topic: r.source, partitions: [{ partition: 0, offset: String(step.offset) }] }];
        await open.sendOffsets({ consumerGroupId: r.group, topics });
      } else if (step.do === "hold") {
        r.emit("holding", true);
        await r.stopped;
      } else await (step.do === "commit" ? open.commit() : open.abort());
    }
  } finally {
    await producer.disconnect();
  }
}

/**
 * KafkaJS consumes only in a group, so a plain read gets one of its own and seeks.
 * @type {(r: Request) => Promise<void>}
 */
async function consume(r) {
  const consumer = kafka.consumer({
    groupId: r.group ?? `${r.topic}-${randomUUID()}`,
    sessionTimeout: r.session_ms,
    heartbeatInterval: 500,
    maxWaitTimeInMs: 250,
    readUncommitted: r.isolation === "read_uncommitted",
  });
  /** @type {number[]} */
  let owned = [];
  consumer.on(consumer.events.GROUP_JOIN, ({ payload }) => {
    r.emit("revoked", owned);
    owned = payload.memberAssignment[r.topic] ?? [];
    r.emit("assigned", owned);
    // An earlier seek is forgotten if the consumer restarts while it looks for its coordinator.
    if (!r.group) consumer.seek({ topic: r.topic, partition: r.partition, offset: String(r.offset) });
  });
  const crashed = new Promise((_, reject) => {
    consumer.on(consumer.events.CRASH, ({ payload }) => payload.restart || reject(payload.error));
  });
  /** @type {(bytes: Buffer | string | null | undefined) => string | null} */
  const text = (bytes) => bytes?.toString() ?? null;
  /** @type {kafkajs.EachMessageHandler} */
  const eachMessage = async ({ topic, partition, message }) => {
    if (!r.group && partition !== r.partition) return;
    r.emit("record", {
      topic,
      partition,
      offset: Number(message.offset),
      timestamp: Number(message.timestamp),
      key: text(message.key),
      value: text(message.value),
      headers: Object.entries(message.headers ?? {}).flatMap(([name, all]) => [all].flat().map((one) => [name, text(one)])),
    });
  };
  await consumer.connect();
  try {
    await consumer.subscribe({ topics: r.also ? [r.topic, r.also] : [r.topic], fromBeginning: true });
    const running = consumer.run({ autoCommit: Boolean(r.group), eachMessage });
    await Promise.race([running.then(() => r.stopped), crashed]);
  } finally {
    await consumer.disconnect();
  }
}

/** @type {(run: (admin: kafkajs.Admin, r: Request) => Promise<unknown>) => Operation} */
const withAdmin = (run) => async (r) => {
  const admin = kafka.admin();
  await admin.connect();
  try {
    return await run(admin, r);
  } finally {
    await admin.disconnect();
  }
};

/** @type {Record<string, Operation>} */
const operations = {
  produce,
  transact,
  read: consume,
  join: consume,
  offset_at: withAdmin(async (admin, r) => {
    /** @type {(entry: { partition: number }) => boolean} */
    const wanted = (entry) => entry.partition === r.partition;
    const bounds = (await admin.fetchTopicOffsets(r.topic)).find(wanted);
    if (r.timestamp < 0) return Number(r.timestamp === -2 ? bounds?.low : bounds?.high);
    const found = (await admin.fetchTopicOffsetsByTimestamp(r.topic, r.timestamp)).find(wanted);
    // KafkaJS puts the end offset in place of "no such record".
    return found?.offset === bounds?.high ? -1 : Number(found?.offset);
  }),
  create_topic: withAdmin((admin, r) => {
    const configEntries = Object.entries(r.configs).map(([name, value]) => ({ name, value }));
    // Waiting for leaders fails when Kafka's metadata lags its reply.
    return admin.createTopics({ waitForLeaders: false, topics: [{ topic: r.topic, numPartitions: r.partitions, configEntries }] });
  }),
  list_topics: withAdmin((admin) => admin.listTopics()),
  partition_count: withAdmin(async (admin, r) => {
    return (await admin.fetchTopicMetadata({ topics: [r.topic] })).topics[0].partitions.length;
  }),
  topic_configs: withAdmin(async (admin, r) => {
    const resources = [{ type: kafkajs.ConfigResourceTypes.TOPIC, name: r.topic }];
    const reply = await admin.describeConfigs({ resources, includeSynonyms: false });
    return Object.fromEntries(reply.resources[0].configEntries.map((entry) => [entry.configName, entry.configValue]));
  }),
  grow_topic: withAdmin((admin, r) => admin.createPartitions({ topicPartitions: [{ topic: r.topic, count: r.partitions }] })),
  delete_topic: withAdmin((admin, r) => admin.deleteTopics({ topics: [r.topic] })),
  list_groups: withAdmin(async (admin) => (await admin.listGroups()).groups.map((group) => group.groupId)),
  describe_group: withAdmin(async (admin, r) => {
    const [group] = (await admin.describeGroups([r.group])).groups;
    return { state: group.state, members: group.members.length };
  }),
};

/** @type {Map<number, () => void>} */
const stops = new Map();
createInterface({ input: process.stdin })
  .on("close", () => process.exit())
  .on("line", async (line) => {
    const { id, op, ...args } = JSON.parse(line);
    if (op === "stop") return stops.get(id)?.();
    /** @type {Request["emit"]} */
    const emit = (kind, value) => console.log(JSON.stringify({ id, [kind]: value ?? null }));
    /** @type {Promise<void>} */
    const stopped = new Promise((resolve) => stops.set(id, resolve));
    try {
      emit("result", await operations[op]({ ...args, emit, stopped }));
    } catch (error) {
      // An aggregate error's own text leaves out what the broker said.
      const causes = error instanceof kafkajs.KafkaJSAggregateError ? error.errors : [];
      emit("error", [error, ...causes].join(": "));
    }
  });
