import java.io.IOException;
import java.util.Map;
import org.apache.flink.configuration.Configuration;
import org.apache.flink.table.annotation.DataTypeHint;
import org.apache.flink.table.annotation.FunctionHint;
import org.apache.flink.table.api.TableEnvironment;
import org.apache.flink.table.data.GenericRowData;
import org.apache.flink.table.data.RowData;
import org.apache.flink.table.data.StringData;
import org.apache.flink.table.functions.FunctionContext;
import org.apache.flink.table.functions.TableFunction;

/** Flink SQL in streaming mode, in one JVM, from the Kafka connector to the JDBC sink. */
public final class FlinkSql {
  private static final Map<String, String> NESTED =
      Map.of("country", "geo.country", "os", "client.os", "plan", "account.plan");

  private static final boolean IS_JSON = System.getProperty("format").equals("json");

  /** The hand-written consumer's decoder. Flink's Avro format builds every field, used or not. */
  @FunctionHint(output = @DataTypeHint(
      value = "ROW<ts BIGINT, api_key STRING, `bytes` BIGINT>", bridgedTo = RowData.class))
  public static final class Decode extends TableFunction<RowData> {
    private transient Decoders.Decoder<Job.Call> decoder;

    @Override
    public void open(FunctionContext context) throws IOException {
      decoder = Decoders.calls();
    }

    public void eval(byte[] payload) throws IOException {
      Job.Call call = decoder.decode(payload);
      collect(GenericRowData.of(call.ts, StringData.fromString(call.api_key), call.bytes));
    }
  }

  public static void main(String[] arguments) throws Exception {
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
        CREATE TABLE records (%s) WITH (
          'connector' = 'kafka', 'topic' = '%s', 'format' = '%s',
          'properties.bootstrap.servers' = '%s', 'properties.max.poll.records' = '10000',
          'properties.isolation.level' = 'read_committed', 'properties.receive.buffer.bytes' = '-1',
          'scan.startup.mode' = 'earliest-offset', 'scan.bounded.mode' = 'latest-offset')"""
        .formatted(recordColumns(), System.getProperty("topic"), IS_JSON ? "json" : "raw",
            System.getProperty("brokers")));
    flink.createTemporarySystemFunction("decoded", Decode.class);
    flink.executeSql("CREATE VIEW events AS SELECT * FROM records"
        + (IS_JSON ? "" : ", LATERAL TABLE(decoded(payload))"));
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

  private static String recordColumns() {
    if (!IS_JSON) return "payload BYTES";
    // Flink's JSON parser skips what is not declared.
    return switch (System.getProperty("job")) {
      case "latest" -> "ts BIGINT, user_id STRING, content_id BIGINT, position_s DOUBLE";
      case "fat" -> """
          ts BIGINT, api_key STRING, `bytes` BIGINT, endpoint STRING,
          geo ROW<country STRING>, client ROW<os STRING>, account ROW<`plan` STRING>""";
      default -> "ts BIGINT, api_key STRING, `bytes` BIGINT";
    };
  }
}
