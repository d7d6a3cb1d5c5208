import java.io.IOException;
import java.nio.file.Files;
import java.nio.file.Path;
import java.time.Duration;
import java.util.Properties;
import org.apache.kafka.common.TopicPartition;
import org.apache.kafka.common.serialization.Serdes;
import org.apache.kafka.streams.KafkaStreams;
import org.apache.kafka.streams.KeyValue;
import org.apache.kafka.streams.StreamsBuilder;
import org.apache.kafka.streams.kstream.Consumed;
import org.apache.kafka.streams.kstream.Grouped;
import org.apache.kafka.streams.kstream.Materialized;
import org.apache.kafka.streams.kstream.Produced;
import org.apache.kafka.streams.kstream.TimeWindows;
import org.apache.kafka.streams.processor.StateRestoreListener;

/**
 * A Kafka Streams application: java WindowedCount SETTINGS_FILE INPUT OUTPUT. It counts the input's
 * values by the minute, and writes each new count under the key VALUE@WINDOW_START. It prints how
 * many records each restore read from the changelog.
 */
final class WindowedCount implements StateRestoreListener {
  public static void main(String[] args) throws IOException {
    var settings = new Properties();
    try (var file = Files.newBufferedReader(Path.of(args[0]))) {
      settings.load(file);
    }
    var text = Serdes.String();
    var builder = new StreamsBuilder();
    builder.stream(args[1], Consumed.with(text, text))
        .groupBy((key, word) -> word, Grouped.with("words", text, text))
        .windowedBy(TimeWindows.ofSizeAndGrace(Duration.ofMinutes(1), Duration.ofDays(1)))
        .count(Materialized.as("counts"))
        .toStream()
        .map((window, count) -> KeyValue.pair(window.key() + "@" + window.window().start(), count.toString()))
        .to(args[2], Produced.with(text, text));

    var streams = new KafkaStreams(builder.build(), settings);
    streams.setGlobalStateRestoreListener(new WindowedCount());
    streams.start();
  }

  @Override
  public void onRestoreStart(TopicPartition changelog, String store, long first, long end) {}

  @Override
  public void onBatchRestored(TopicPartition changelog, String store, long last, long records) {}

  @Override
  public void onRestoreEnd(TopicPartition changelog, String store, long records) {
    System.out.println("restored " + records + " records of partition " + changelog.partition());
  }
}
