import com.fasterxml.jackson.databind.JsonNode;
import java.time.Duration;
import java.util.Map;
import java.util.Properties;
import org.apache.kafka.common.serialization.Serdes;
import org.apache.kafka.streams.KafkaStreams;
import org.apache.kafka.streams.StreamsBuilder;
import org.apache.kafka.streams.Topology;
import org.apache.kafka.streams.errors.StreamsUncaughtExceptionHandler.StreamThreadExceptionResponse;
import org.apache.kafka.streams.kstream.Consumed;
import org.apache.kafka.streams.kstream.Grouped;
import org.apache.kafka.streams.kstream.Materialized;
import org.apache.kafka.streams.kstream.Produced;
import org.apache.kafka.streams.processor.api.ContextualProcessor;
import org.apache.kafka.streams.processor.api.Record;
import org.apache.kafka.streams.state.Stores;

/**
 * A Kafka Streams application under exactly_once_v2. It counts records by their value up to its colon. For each it
 * writes, under that key, "COUNT TOPIC PARTITION OFFSET VALUE": the new count, and the record that was counted.
 */
final class Counter {
  private final KafkaStreams streams;
  private volatile Throwable failure;

  Counter(Map<String, Object> shared, JsonNode wanted, String stateDirectory) {
    var settings = new Properties();
    settings.putAll(shared);
    settings.put("application.id", wanted.get("application").asText());
    settings.put("processing.guarantee", "exactly_once_v2");
    settings.put("state.dir", stateDirectory);
    // Without a cache every input gives one output.
    settings.put("statestore.cache.max.bytes", 0);
    settings.put("commit.interval.ms", 500);
    settings.put("repartition.purge.interval.ms", 2000);
    settings.put("transaction.timeout.ms", wanted.get("transaction_timeout_ms").asInt());
    settings.put("session.timeout.ms", wanted.get("session_timeout_ms").asInt());
    settings.put("heartbeat.interval.ms", wanted.get("heartbeat_ms").asInt());
    settings.put("max.poll.interval.ms", wanted.get("rebalance_timeout_ms").asInt());
    settings.put("max.block.ms", 10_000);
    settings.put("default.api.timeout.ms", 10_000);
    streams = new KafkaStreams(topology(wanted), settings);
    streams.setUncaughtExceptionHandler(error -> {
      failure = error;
      return StreamThreadExceptionResponse.SHUTDOWN_CLIENT;
    });
    streams.start();
  }

  private static Topology topology(JsonNode wanted) {
    var text = Serdes.String();
    var builder = new StreamsBuilder();
    // In memory, so that after each failure the counts come from the changelog.
    var store = Materialized.<String, String>as(Stores.inMemoryKeyValueStore("counts"));
    builder.stream(wanted.get("topics").valueStream().map(JsonNode::asText).toList(), Consumed.with(text, text))
        .process(Label::new)
        .groupBy((key, labelled) -> key, Grouped.with("writers", text, text))
        .aggregate(() -> "0", Counter::add, store.withKeySerde(text).withValueSerde(text))
        .toStream()
        .to(wanted.get("output").asText(), Produced.with(text, text));
    return builder.build();
  }

  private static String add(String key, String labelled, String before) {
    return Long.parseLong(before.split(" ")[0]) + 1 + " " + labelled;
  }

  void check() {
    if (!streams.state().isRunningOrRebalancing()) {
      throw new IllegalStateException("Streams is in " + streams.state() + " after " + failure);
    }
  }

  void close(Duration patience) {
    streams.close(patience);
  }

  private static final class Label extends ContextualProcessor<String, String, String, String> {
    @Override
    public void process(Record<String, String> in) {
      var from = context().recordMetadata().orElseThrow();
      String labelled = from.topic() + " " + from.partition() + " " + from.offset() + " " + in.value();
      context().forward(in.withKey(in.value().split(":")[0]).withValue(labelled));
    }
  }
}
