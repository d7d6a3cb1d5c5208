import com.fasterxml.jackson.databind.JsonNode;
import com.fasterxml.jackson.databind.ObjectMapper;
import java.io.BufferedReader;
import java.io.IOException;
import java.io.InputStreamReader;
import java.nio.charset.StandardCharsets;
import java.time.Duration;
import java.util.ArrayList;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import java.util.concurrent.ConcurrentHashMap;
import java.util.concurrent.ExecutionException;
import java.util.concurrent.Executors;
import java.util.concurrent.Future;
import org.apache.kafka.clients.consumer.CloseOptions;
import org.apache.kafka.clients.consumer.KafkaConsumer;
import org.apache.kafka.clients.consumer.OffsetAndMetadata;
import org.apache.kafka.clients.consumer.RangeAssignor;
import org.apache.kafka.clients.producer.KafkaProducer;
import org.apache.kafka.clients.producer.ProducerRecord;
import org.apache.kafka.clients.producer.RecordMetadata;
import org.apache.kafka.common.TopicPartition;
import org.apache.kafka.common.serialization.StringDeserializer;
import org.apache.kafka.common.serialization.StringSerializer;

/** Sessions of the Java client: java Sessions BOOTSTRAP. The calls are described in ../README.md. */
final class Sessions {
  private static final ObjectMapper JSON = new ObjectMapper();
  private static final Map<Integer, Sessions> OPEN = new ConcurrentHashMap<>();
  private static final Duration CLOSING = Duration.ofSeconds(2);

  private KafkaProducer<String, String> producer;
  private KafkaConsumer<String, String> consumer;
  private Counter counter;

  public static void main(String[] args) throws IOException {
    var threads = Executors.newCachedThreadPool();
    var input = new BufferedReader(new InputStreamReader(System.in, StandardCharsets.UTF_8));
    for (String line = input.readLine(); line != null; line = input.readLine()) {
      JsonNode call = JSON.readTree(line);
      threads.execute(() -> answer(args[0], call));
    }
    System.exit(0);
  }

  private static void answer(String bootstrap, JsonNode call) {
    var reply = JSON.createObjectNode().put("id", call.get("id").asInt());
    var session = OPEN.computeIfAbsent(call.get("session").asInt(), number -> new Sessions());
    try {
      reply.set("result", JSON.valueToTree(session.perform(bootstrap, call)));
    } catch (InterruptedException | RuntimeException error) {
      reply.put("error", error.toString());
    }
    System.out.println(reply);
  }

  private Object perform(String bootstrap, JsonNode call) throws InterruptedException {
    switch (call.get("op").asText()) {
      case "open" -> open(bootstrap, call);
      case "begin" -> producer.beginTransaction();
      case "commit" -> consumer.commitSync(offsets(call.get("offsets")));
      case "check" -> counter.check();
      case "close" -> close(call);
      case "send" -> {
        return send(call.get("records"));
      }
      case "end" -> {
        return end(call);
      }
      case "poll" -> {
        return poll(call);
      }
      case "committed" -> {
        return committed(call);
      }
      default -> throw new IllegalArgumentException("no call " + call);
    }
    return null;
  }

  private void open(String bootstrap, JsonNode call) {
    Map<String, Object> shared = Map.of(
        "bootstrap.servers", bootstrap,
        "request.timeout.ms", call.get("request_timeout_ms").asInt(),
        "reconnect.backoff.max.ms", call.get("backoff_ms").asInt(),
        "retry.backoff.max.ms", call.get("backoff_ms").asInt(),
        "enable.metrics.push", false);
    if (call.hasNonNull("producer")) {
      openProducer(new HashMap<>(shared), call.get("producer"));
    }
    if (call.hasNonNull("consumer")) {
      openConsumer(new HashMap<>(shared), call.get("consumer"));
    }
    if (call.hasNonNull("counter")) {
      // An instance that is slow to close still holds the lock on its own.
      String state = System.getProperty("java.io.tmpdir") + "/streams/" + call.get("session");
      counter = new Counter(shared, call.get("counter"), state);
    }
  }

  private void openProducer(Map<String, Object> settings, JsonNode wanted) {
    settings.put("enable.idempotence", wanted.get("idempotent").asBoolean());
    settings.put("compression.type", wanted.get("codec").asText());
    settings.put("delivery.timeout.ms", Integer.MAX_VALUE);
    // Small batches, so that one call has several requests in flight.
    settings.put("batch.size", 256);
    boolean transactional = wanted.hasNonNull("transactional_id");
    if (transactional) {
      settings.put("transactional.id", wanted.get("transactional_id").asText());
      settings.put("transaction.timeout.ms", wanted.get("transaction_timeout_ms").asInt());
    }
    producer = new KafkaProducer<>(settings, new StringSerializer(), new StringSerializer());
    if (transactional) {
      producer.initTransactions();
    }
  }

  private void openConsumer(Map<String, Object> settings, JsonNode wanted) {
    boolean member = wanted.hasNonNull("group");
    settings.put("isolation.level", wanted.get("isolation").asText());
    settings.put("enable.auto.commit", false);
    settings.put("auto.offset.reset", member ? "earliest" : "none");
    settings.put("default.api.timeout.ms", 10_000);
    if (member) {
      settings.put("group.id", wanted.get("group").asText());
      settings.put("group.protocol", wanted.get("protocol").asText());
      settings.put("max.poll.interval.ms", wanted.get("rebalance_timeout_ms").asInt());
      if (wanted.get("protocol").asText().equals("classic")) {
        settings.put("session.timeout.ms", wanted.get("session_timeout_ms").asInt());
        settings.put("heartbeat.interval.ms", wanted.get("heartbeat_ms").asInt());
        settings.put("partition.assignment.strategy", RangeAssignor.class.getName());
      }
    }
    consumer = new KafkaConsumer<>(settings, new StringDeserializer(), new StringDeserializer());
    if (member) {
      consumer.subscribe(wanted.get("topics").valueStream().map(JsonNode::asText).toList());
    } else {
      var positions = offsets(wanted.get("positions"));
      consumer.assign(positions.keySet());
      positions.forEach(consumer::seek);
    }
  }

  private static Map<TopicPartition, OffsetAndMetadata> offsets(JsonNode places) {
    var offsets = new HashMap<TopicPartition, OffsetAndMetadata>();
    for (JsonNode place : places) {
      offsets.put(new TopicPartition(place.get("topic").asText(), place.get("partition").asInt()),
          new OffsetAndMetadata(place.get("offset").asLong()));
    }
    return offsets;
  }

  private List<Object> send(JsonNode records) throws InterruptedException {
    var sent = new ArrayList<Future<RecordMetadata>>();
    for (JsonNode in : records) {
      var out = new ProducerRecord<>(
          in.get("topic").asText(), in.get("partition").asInt(), in.get("key").asText(), in.get("value").asText());
      if (in.hasNonNull("delay_ms")) {
        out.headers().add("delay-ms", in.get("delay_ms").asText().getBytes(StandardCharsets.UTF_8));
      }
      sent.add(producer.send(out));
    }
    var results = new ArrayList<Object>();
    for (var acknowledgement : sent) {
      try {
        results.add(acknowledgement.get().offset());
      } catch (ExecutionException error) {
        results.add(error.getCause().toString());
      }
    }
    return results;
  }

  private boolean end(JsonNode call) {
    if (!call.get("offsets").isEmpty()) {
      producer.sendOffsetsToTransaction(offsets(call.get("offsets")), consumer.groupMetadata());
    }
    if (call.get("commit").asBoolean()) {
      producer.commitTransaction();
      return true;
    }
    producer.abortTransaction();
    offsets(call.get("rewind")).forEach((partition, offset) -> consumer.seek(partition, offset));
    return false;
  }

  private List<Object> poll(JsonNode call) {
    var records = new ArrayList<Object>();
    for (var in : consumer.poll(Duration.ofMillis(call.get("wait_ms").asInt()))) {
      records.add(Map.of(
          "topic", in.topic(), "partition", in.partition(), "offset", in.offset(), "key", in.key(), "value", in.value()));
    }
    return records;
  }

  private List<Object> committed(JsonNode call) {
    var places = new ArrayList<Object>();
    consumer.committed(offsets(call.get("offsets")).keySet()).forEach((where, found) -> places.add(
        Map.of("topic", where.topic(), "partition", where.partition(), "offset", found == null ? -1 : found.offset())));
    return places;
  }

  private void close(JsonNode call) {
    OPEN.remove(call.get("session").asInt());
    if (producer != null) {
      producer.close(CLOSING);
    }
    if (consumer != null) {
      consumer.close(CloseOptions.timeout(CLOSING));
    }
    if (counter != null) {
      counter.close(CLOSING);
    }
  }
}
