import java.util.Map;
import java.util.stream.Collectors;
import org.apache.avro.Schema;
import org.apache.flink.configuration.Configuration;
import org.apache.flink.table.api.TableEnvironment;

/** Flink SQL in streaming mode, in one JVM, from the Kafka connector to the JDBC sink. */
public final class FlinkSql {
  private static final Map<String, String> NESTED =
      Map.of("country", "geo.country", "os", "client.os", "plan", "account.plan");

  public static void main(String[] arguments) throws Exception {
    // Flink sets the schema for each event, on which Avro's fast reader would plan all over again.
    System.setProperty("org.apache.avro.fastread", "false");
    var flink = TableEnvironment.create(Configuration.fromMap(Map.of(
        "parallelism.default", "1",
        "pipeline.object-reuse", "true",
        "state.backend.type", "hashmap",
        "execution.checkpointing.interval", "10 s",
        "execution.checkpointing.dir", "file://" + System.getProperty("scratch"),
        "restart-strategy.type", "none",
        "table.exec.mini-batch.enabled", "true",
        "table.exec.mini-batch.allow-latency", "1 s",
        "table.exec.mini-batch.size", "1000000",
        "table.optimizer.agg-phase-strategy", "TWO_PHASE")));
    flink.executeSql("""
        CREATE TABLE events (%s) WITH (
          'connector' = 'kafka', 'topic' = '%s', 'format' = '%s',
          'properties.bootstrap.servers' = '%s', 'properties.max.poll.records' = '10000',
          'properties.isolation.level' = 'read_committed',
          'scan.startup.mode' = 'earliest-offset', 'scan.bounded.mode' = 'latest-offset')"""
        .formatted(eventColumns(), System.getProperty("topic"), System.getProperty("format"),
            System.getProperty("brokers")));
    var inserts = flink.createStatementSet();
    for (Table table : Job.chosen().tables()) {
      try (var database = Table.connect()) {
        table.create(database);
      }
      String columns = table.list(column -> "`" + column.name() + "` " + switch (column.type()) {
        case "int8" -> "BIGINT";
        case "float8" -> "DOUBLE";
        default -> "STRING";
      });
      flink.executeSql("""
          CREATE TABLE %s (%s, PRIMARY KEY (%s) NOT ENFORCED) WITH (
            'connector' = 'jdbc', 'url' = '%s&reWriteBatchedInserts=true', 'table-name' = '%1$s',
            'sink.buffer-flush.max-rows' = '100000', 'sink.buffer-flush.interval' = '1 s')"""
          .formatted(table.name(), columns, table.keys().replaceAll("\\w+", "`$0`"),
              System.getProperty("database")));
      inserts.addInsertSql("INSERT INTO " + table.name() + " " + query(table));
    }
    inserts.execute().await();
    Jit.printCost();
    System.exit(0);
  }

  private static String query(Table table) {
    if (System.getProperty("job").equals("latest")) {
      return """
          SELECT user_id, content_id, position_s, ts FROM (
            SELECT user_id, content_id, position_s, ts,
              ROW_NUMBER() OVER (PARTITION BY user_id, content_id ORDER BY ts DESC) AS place
            FROM events)
          WHERE place = 1""";
    }
    String column = table.columns().get(1).name();
    return """
        SELECT ts / 86400000, %s, COUNT(*), SUM(`bytes`), MAX(`bytes`) FROM events
        GROUP BY ts / 86400000, %1$s"""
        .formatted(NESTED.getOrDefault(column, column).replaceAll("\\w+", "`$0`"));
  }

  private static String eventColumns() throws Exception {
    // Confluent's five bytes of framing read as five small Avro integers, with no registry client.
    if (System.getProperty("format").equals("avro")) {
      return "m INT NOT NULL, a INT NOT NULL, b INT NOT NULL, c INT NOT NULL, d INT NOT NULL, "
          + columns(Decoders.writerSchema());
    }
    // Flink's JSON parser skips what is not declared.
    return switch (System.getProperty("job")) {
      case "latest" -> "ts BIGINT, user_id STRING, content_id BIGINT, position_s DOUBLE";
      case "fat" -> """
          ts BIGINT, api_key STRING, `bytes` BIGINT, endpoint STRING,
          geo ROW<country STRING>, client ROW<os STRING>, account ROW<`plan` STRING>""";
      default -> "ts BIGINT, api_key STRING, `bytes` BIGINT";
    };
  }

  private static String columns(Schema record) {
    return record.getFields().stream().map(field -> "`" + field.name() + "` " +
        switch (field.schema().getType()) {
          case RECORD -> "ROW<" + columns(field.schema()) + "> NOT NULL";
          case UNION -> "BIGINT";
          case LONG -> "BIGINT NOT NULL";
          default -> field.schema().getType() + " NOT NULL";
        }).collect(Collectors.joining(", "));
  }
}
