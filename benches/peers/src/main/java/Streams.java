import static java.nio.charset.StandardCharsets.UTF_8;

import java.io.IOException;
import java.io.UncheckedIOException;
import java.nio.ByteBuffer;
import java.sql.Connection;
import java.sql.SQLException;
import java.time.Duration;
import java.util.ArrayList;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import java.util.Properties;
import java.util.UUID;
import java.util.concurrent.CountDownLatch;
import org.apache.kafka.clients.admin.Admin;
import org.apache.kafka.common.serialization.Serdes;
import org.apache.kafka.common.utils.Bytes;
import org.apache.kafka.streams.KafkaStreams;
import org.apache.kafka.streams.Topology;
import org.apache.kafka.streams.processor.PunctuationType;
import org.apache.kafka.streams.processor.api.Processor;
import org.apache.kafka.streams.processor.api.ProcessorContext;
import org.apache.kafka.streams.processor.api.Record;
import org.apache.kafka.streams.state.KeyValueStore;
import org.apache.kafka.streams.state.Stores;

/**
 * Kafka Streams with no repartition topic: each task keeps its own partition's totals, and writes
 * those that changed over the stored ones once a second, so that a replay does no harm.
 */
public final class Streams implements Processor<byte[], byte[], Void, Void>, Job.State {
  private static final CountDownLatch UNREAD = new CountDownLatch(Integer.getInteger("events"));

  private final Job job;
  private final Connection database;
  private final List<Map<Table.Key, long[]>> changed = new ArrayList<>();
  private KeyValueStore<Bytes, byte[]> totals, clicks;
  private int partition;
  private long clicksSweptAt;

  private Streams(Job job, Connection database) {
    this.job = job;
    this.database = database;
    job.tables().forEach(table -> changed.add(new HashMap<>()));
  }

  @Override
  public void init(ProcessorContext<Void, Void> context) {
    totals = context.getStateStore("totals");
    clicks = context.getStateStore("clicks");
    partition = context.taskId().partition();
    context.schedule(Duration.ofSeconds(1), PunctuationType.WALL_CLOCK_TIME, now -> flush());
  }

  @Override
  public void process(Record<byte[], byte[]> record) {
    try {
      job.fold().add(record.value(), this);
    } catch (IOException error) {
      throw new UncheckedIOException(error);
    }
    UNREAD.countDown();
  }

  @Override
  public long[] row(int table, Table.Key key) {
    byte[] stored = totals.get(bytes(table, key));
    if (stored == null) return new long[3];
    var cells = ByteBuffer.wrap(stored);
    return new long[] {cells.getLong(), cells.getLong(), cells.getLong()};
  }

  @Override
  public void save(int table, Table.Key key, long[] row) {
    var cells = ByteBuffer.allocate(24).putLong(row[0]).putLong(row[1]).putLong(row[2]);
    totals.put(bytes(table, key), cells.array());
    changed.get(table).put(key, row);
  }

  @Override
  public boolean isValidClick(Table.Key identity, long ts) {
    if (ts - clicksSweptAt >= 6 * Job.CLICK_WINDOW_MS) {
      clicksSweptAt = ts;
      try (var all = clicks.all()) {
        all.forEachRemaining(click -> {
          if (isOutsideWindow(click.value, ts)) clicks.put(click.key, null);
        });
      }
    }
    Bytes key = bytes(0, identity);
    byte[] last = clicks.get(key);
    boolean isValid = last == null || isOutsideWindow(last, ts);
    if (isValid) clicks.put(key, ByteBuffer.allocate(8).putLong(ts).array());
    return isValid;
  }

  private static boolean isOutsideWindow(byte[] click, long now) {
    return now - ByteBuffer.wrap(click).getLong() >= Job.CLICK_WINDOW_MS;
  }

  /** What differs most comes first, since the store compares keys byte by byte. */
  private static Bytes bytes(int table, Table.Key key) {
    byte[] text = key.text().getBytes(UTF_8);
    return Bytes.wrap(ByteBuffer.allocate(text.length + 13)
        .put(text).putLong(key.number()).putInt((int) key.day()).put((byte) table).array());
  }

  private void flush() {
    try {
      for (int table = 0; table < changed.size(); table++) {
        job.tables().get(table).ofPartition(partition).upsert(database, changed.get(table), true);
      }
    } catch (SQLException error) {
      throw new IllegalStateException(error);
    }
  }

  @Override
  public void close() {
    flush();
  }

  public static void main(String[] arguments) throws Exception {
    Job job = Job.chosen();
    String id = "streams-" + UUID.randomUUID();
    var settings = new Properties();
    settings.putAll(Map.of(
        "application.id", id,
        "bootstrap.servers", System.getProperty("brokers"),
        "processing.guarantee", "exactly_once_v2",
        "commit.interval.ms", 1_000,
        "statestore.cache.max.bytes", 256 << 20,
        "consumer.max.poll.records", 10_000,
        "producer.batch.size", 256 << 10,
        "producer.transaction.timeout.ms", 120_000,
        "state.dir", System.getProperty("scratch")));
    settings.putAll(Map.of("buffered.records.per.partition", 20_000, "receive.buffer.bytes", -1));
    try (var database = Table.connect(); var admin = Admin.create(settings)) {
      for (Table table : job.tables()) table.ofPartition(0).create(database);
      var raw = Serdes.ByteArray();
      var topology = new Topology()
          .addSource("events", raw.deserializer(), raw.deserializer(), System.getProperty("topic"))
          .addProcessor("fold", () -> new Streams(job, database), "events");
      for (String name : List.of("totals", "clicks")) {
        var store = Stores.keyValueStoreBuilder(Stores.inMemoryKeyValueStore(name), Serdes.Bytes(), raw);
        topology.addStateStore(store.withCachingEnabled(), "fold");
      }
      try (var streams = new KafkaStreams(topology, settings)) {
        streams.setUncaughtExceptionHandler(error -> {
          error.printStackTrace();
          Runtime.getRuntime().halt(1);
          return null;
        });
        streams.start();
        UNREAD.await();
      }
      // Or the broker would compact them while the next contestant runs.
      admin.deleteTopics(List.of(id + "-totals-changelog", id + "-clicks-changelog")).all().get();
    }
    Jit.printCost();
  }
}
