import com.fasterxml.jackson.databind.JsonNode;
import com.fasterxml.jackson.databind.ObjectMapper;
import java.io.BufferedReader;
import java.io.IOException;
import java.io.InputStreamReader;
import java.nio.charset.StandardCharsets;
import java.time.Duration;
import java.util.ArrayList;
import java.util.Collection;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import java.util.Set;
import java.util.concurrent.ConcurrentHashMap;
import java.util.concurrent.ExecutionException;
import java.util.concurrent.Future;
import org.apache.kafka.clients.admin.Admin;
import org.apache.kafka.clients.admin.ListGroupsOptions;
import org.apache.kafka.clients.admin.NewPartitions;
import org.apache.kafka.clients.admin.NewTopic;
import org.apache.kafka.clients.consumer.ConsumerRebalanceListener;
import org.apache.kafka.clients.consumer.CooperativeStickyAssignor;
import org.apache.kafka.clients.consumer.KafkaConsumer;
import org.apache.kafka.clients.consumer.OffsetAndMetadata;
import org.apache.kafka.clients.consumer.SubscriptionPattern;
import org.apache.kafka.clients.producer.KafkaProducer;
import org.apache.kafka.clients.producer.ProducerRecord;
import org.apache.kafka.clients.producer.RecordMetadata;
import org.apache.kafka.common.TopicPartition;
import org.apache.kafka.common.config.ConfigResource;
import org.apache.kafka.common.serialization.StringDeserializer;
import org.apache.kafka.common.serialization.StringSerializer;

/**
 * Lets the suite steer the Java client: java Driver HOST:PORT. An instance serves one request. The
 * line protocol is described in ../../README.md.
 */
final class Driver {
  private static final ObjectMapper JSON = new ObjectMapper();
  private static final Set<Integer> STOPPED = ConcurrentHashMap.newKeySet();

  private final JsonNode request;
  private final String topic;
  private final String group;
  private final TopicPartition partition;
  private final Map<String, Object> settings = new HashMap<>();

  private Driver(String bootstrap, JsonNode request) {
    this.request = request;
    topic = request.path("topic").asText();
    group = request.path("group").textValue();
    partition = new TopicPartition(topic, request.path("partition").asInt());
    settings.put("bootstrap.servers", bootstrap);
    request.path("access").path("java").properties().forEach(each -> settings.put(each.getKey(), each.getValue().asText()));
    // The client reads a token only from where this property lets it.
    if (settings.get("sasl.oauthbearer.token.endpoint.url") instanceof String url) {
      System.getProperties().merge("org.apache.kafka.sasl.oauthbearer.allowed.urls", url, (old, added) -> old + "," + added);
    }
  }

  public static void main(String[] args) throws IOException {
    var input = new BufferedReader(new InputStreamReader(System.in, StandardCharsets.UTF_8));
    for (String line = input.readLine(); line != null; line = input.readLine()) {
      JsonNode request = JSON.readTree(line);
      if (request.get("op").asText().equals("stop")) {
        STOPPED.add(request.get("id").asInt());
      } else {
        new Thread(new Driver(args[0], request)::serve).start();
      }
    }
    System.exit(0);
  }

  private void serve() {
    try {
      String op = request.get("op").asText();
      emit("result", switch (op) {
        case "produce" -> produce();
        case "transact" -> transact();
        case "read" -> read();
        case "join" -> join();
        case "offset_at" -> offsetAt();
        default -> administer(op);
      });
    } catch (ExecutionException | InterruptedException | RuntimeException error) {
      error.printStackTrace();
      emit("error", error.toString());
    }
  }

  private void emit(String kind, Object value) {
    var event = JSON.createObjectNode().put("id", request.get("id").asInt());
    System.out.println(event.set(kind, JSON.valueToTree(value)).toString());
  }

  private boolean stopped() {
    return STOPPED.contains(request.get("id").asInt());
  }

  private ProducerRecord<String, String> outgoing(JsonNode in) {
    var out = new ProducerRecord<>(topic, in.get("partition").asInt(), in.get("timestamp").asLong(),
        in.get("key").textValue(), in.get("value").textValue());
    for (JsonNode header : in.get("headers")) {
      String value = header.get(1).textValue();
      out.headers().add(header.get(0).asText(), value == null ? null : value.getBytes(StandardCharsets.UTF_8));
    }
    return out;
  }

  private List<Long> produce() throws ExecutionException, InterruptedException {
    settings.put("acks", request.get("acks").asText());
    settings.put("enable.idempotence", request.get("idempotent").asBoolean());
    settings.put("compression.type", request.get("codec").asText());
    if (request.path("whole").asBoolean()) {
      settings.put("linger.ms", 60_000);
    }
    var sent = new ArrayList<Future<RecordMetadata>>();
    try (var producer = new KafkaProducer<>(settings, new StringSerializer(), new StringSerializer())) {
      for (JsonNode batch : request.get("batches")) {
        for (JsonNode in : batch) {
          sent.add(producer.send(outgoing(in)));
        }
        producer.flush();
      }
    }
    var offsets = new ArrayList<Long>();
    for (var acknowledgement : sent) {
      offsets.add(acknowledgement.get().offset());
    }
    return offsets;
  }

  private Void transact() throws ExecutionException, InterruptedException {
    var transactional = new HashMap<>(settings);
    transactional.put("transactional.id", request.get("transactional_id").asText());
    transactional.put("transaction.timeout.ms", request.get("timeout_ms").asInt());
    try (var producer = new KafkaProducer<>(transactional, new StringSerializer(), new StringSerializer())) {
      producer.initTransactions();
      for (JsonNode step : request.get("steps")) {
        switch (step.get("do").asText()) {
          case "begin" -> producer.beginTransaction();
          case "send" -> {
            var sent = new ArrayList<Future<RecordMetadata>>();
            step.get("records").forEach(in -> sent.add(producer.send(outgoing(in))));
            for (var acknowledgement : sent) {
              acknowledgement.get();
            }
          }
          case "offset" -> {
            settings.put("group.id", group);
            var source = new TopicPartition(request.get("source").asText(), 0);
            try (var consumer = consumer()) {
              var offsets = Map.of(source, new OffsetAndMetadata(step.get("offset").asLong()));
              producer.sendOffsetsToTransaction(offsets, consumer.groupMetadata());
            }
          }
          case "hold" -> {
            emit("holding", true);
            while (!stopped()) {
              Thread.sleep(50);
            }
          }
          case "commit" -> producer.commitTransaction();
          case "abort" -> producer.abortTransaction();
          default -> throw new IllegalArgumentException("no step " + step);
        }
      }
    }
    return null;
  }

  private KafkaConsumer<String, String> consumer() {
    settings.put("fetch.max.wait.ms", 250);
    settings.put("enable.auto.commit", false);
    return new KafkaConsumer<>(settings, new StringDeserializer(), new StringDeserializer());
  }

  private Void read() {
    settings.put("isolation.level", request.get("isolation").asText());
    try (var consumer = consumer()) {
      consumer.assign(List.of(partition));
      consumer.seek(partition, request.get("offset").asLong());
      return poll(consumer);
    }
  }

  private Void join() {
    settings.put("group.id", group);
    settings.put("auto.offset.reset", "earliest");
    settings.put("group.protocol", request.get("protocol").asText());
    if (request.get("protocol").asText().equals("classic")) {
      settings.put("heartbeat.interval.ms", 500);
      settings.put("session.timeout.ms", request.get("session_ms").asInt());
    }
    if (request.hasNonNull("instance")) {
      settings.put("group.instance.id", request.get("instance").asText());
    }
    if (request.get("cooperative").asBoolean()) {
      settings.put("partition.assignment.strategy", CooperativeStickyAssignor.class.getName());
    }
    var listener = new ConsumerRebalanceListener() {
      @Override
      public void onPartitionsAssigned(Collection<TopicPartition> changed) {
        emit("assigned", changed.stream().map(TopicPartition::partition).toList());
      }

      @Override
      public void onPartitionsRevoked(Collection<TopicPartition> changed) {
        emit("revoked", changed.stream().map(TopicPartition::partition).toList());
      }
    };
    try (var consumer = consumer()) {
      if (request.hasNonNull("pattern")) {
        consumer.subscribe(new SubscriptionPattern(request.get("pattern").asText()), listener);
      } else if (request.hasNonNull("also")) {
        consumer.subscribe(List.of(topic, request.get("also").asText()), listener);
      } else {
        consumer.subscribe(List.of(topic), listener);
      }
      return poll(consumer);
    }
  }

  private Void poll(KafkaConsumer<String, String> consumer) {
    while (!stopped()) {
      var records = consumer.poll(Duration.ofMillis(100));
      for (var in : records) {
        var out = JSON.createObjectNode().put("partition", in.partition()).put("offset", in.offset())
            .put("topic", in.topic()).put("timestamp", in.timestamp()).put("key", in.key()).put("value", in.value());
        var headers = out.putArray("headers");
        for (var header : in.headers()) {
          byte[] value = header.value();
          headers.addArray().add(header.key()).add(value == null ? null : new String(value, StandardCharsets.UTF_8));
        }
        emit("record", out);
      }
      if (group != null && !records.isEmpty()) {
        consumer.commitSync();
      }
    }
    return null;
  }

  private long offsetAt() {
    long timestamp = request.get("timestamp").asLong();
    try (var consumer = consumer()) {
      if (timestamp < 0) {
        var wanted = List.of(partition);
        return (timestamp == -2 ? consumer.beginningOffsets(wanted) : consumer.endOffsets(wanted)).get(partition);
      }
      var found = consumer.offsetsForTimes(Map.of(partition, timestamp)).get(partition);
      return found == null ? -1 : found.offset();
    }
  }

  private Object administer(String op) throws ExecutionException, InterruptedException {
    int count = request.path("partitions").asInt();
    var configs = new HashMap<String, String>();
    try (var admin = Admin.create(settings)) {
      return switch (op) {
        case "create_topic" -> {
          request.get("configs").properties().forEach(entry -> configs.put(entry.getKey(), entry.getValue().asText()));
          yield admin.createTopics(List.of(new NewTopic(topic, count, (short) 1).configs(configs))).all().get();
        }
        case "list_topics" -> admin.listTopics().names().get();
        case "partition_count" -> admin.describeTopics(List.of(topic)).allTopicNames().get().get(topic).partitions().size();
        case "topic_configs" -> {
          var resource = new ConfigResource(ConfigResource.Type.TOPIC, topic);
          admin.describeConfigs(List.of(resource)).all().get().get(resource).entries()
              .forEach(entry -> configs.put(entry.name(), entry.value()));
          yield configs;
        }
        case "grow_topic" -> admin.createPartitions(Map.of(topic, NewPartitions.increaseTo(count))).all().get();
        case "delete_topic" -> admin.deleteTopics(List.of(topic)).all().get();
        case "list_groups" -> admin.listGroups(ListGroupsOptions.forConsumerGroups()).all().get().stream()
            .map(listing -> listing.groupId()).toList();
        case "describe_group" -> {
          var described = admin.describeConsumerGroups(List.of(group)).all().get().get(group);
          yield Map.of("state", described.groupState().toString(), "members", described.members().size());
        }
        default -> throw new IllegalArgumentException("no operation " + op);
      };
    }
  }
}
