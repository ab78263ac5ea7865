import java.time.Duration;
import java.util.HashMap;
import java.util.LinkedHashMap;
import java.util.List;
import java.util.Map;
import java.util.UUID;
import java.util.stream.Stream;
import org.apache.kafka.clients.consumer.KafkaConsumer;
import org.apache.kafka.common.TopicPartition;
import org.apache.kafka.common.serialization.ByteArrayDeserializer;

/** The consumer that people write themselves: a hash map, an upsert a second, then a commit. */
public final class HandWritten implements Job.State {
  /** A partition's valid clicks, oldest first. They are not stored, so a restart forgets them. */
  private static final class Clicks extends LinkedHashMap<Table.Key, Long> {
    long now;

    @Override
    protected boolean removeEldestEntry(Map.Entry<Table.Key, Long> eldest) {
      return now - eldest.getValue() >= Job.CLICK_WINDOW_MS;
    }
  }

  private final List<HashMap<Table.Key, long[]>> rows =
      Stream.generate(HashMap<Table.Key, long[]>::new).limit(5).toList();
  private Clicks clicks;

  @Override
  public long[] row(int table, Table.Key key) {
    long[] row = rows.get(table).get(key);
    if (row == null) rows.get(table).put(key, row = new long[3]);
    return row;
  }

  @Override
  public boolean isValidClick(Table.Key identity, long ts) {
    clicks.now = ts;
    Long last = clicks.putIfAbsent(identity, ts);
    if (last == null) return true;
    if (ts - last < Job.CLICK_WINDOW_MS) return false;
    clicks.remove(identity);
    clicks.put(identity, ts);
    return true;
  }

  public static void main(String[] arguments) throws Exception {
    Job job = Job.chosen();
    var state = new HandWritten();
    var clicks = new HashMap<TopicPartition, Clicks>();
    Map<String, Object> settings = Map.of(
        "bootstrap.servers", System.getProperty("brokers"),
        "group.id", "java-" + UUID.randomUUID(),
        "enable.auto.commit", false,
        "auto.offset.reset", "earliest",
        "isolation.level", "read_committed",
        "receive.buffer.bytes", -1,
        "max.poll.records", 10_000);
    var bytes = new ByteArrayDeserializer();
    try (var database = Table.connect(); var consumer = new KafkaConsumer<>(settings, bytes, bytes)) {
      for (Table table : job.tables()) table.create(database);
      database.setAutoCommit(false);
      consumer.subscribe(List.of(System.getProperty("topic")));
      long flushed = System.nanoTime();
      for (long left = Long.getLong("events"); left > 0; ) {
        var records = consumer.poll(Duration.ofMillis(100));
        for (var partition : records.partitions()) {
          state.clicks = clicks.computeIfAbsent(partition, absent -> new Clicks());
          for (var record : records.records(partition)) job.fold().add(record.value(), state);
        }
        left -= records.count();
        if (left == 0 || System.nanoTime() - flushed >= 1_000_000_000) {
          for (int table = 0; table < job.tables().size(); table++) {
            job.tables().get(table).upsert(database, state.rows.get(table), false);
          }
          database.commit();
          consumer.commitSync();
          flushed = System.nanoTime();
        }
      }
    }
    Jit.printCost();
  }
}
