import io.apicurio.registry.utils.converter.AvroConverter;
import io.debezium.embedded.Connect;
import io.debezium.engine.DebeziumEngine;
import java.io.IOException;
import java.nio.file.Files;
import java.nio.file.Path;
import java.sql.DriverManager;
import java.util.Map;
import java.util.Objects;
import java.util.Properties;
import java.util.concurrent.BlockingQueue;
import java.util.concurrent.LinkedBlockingQueue;
import java.util.concurrent.TimeUnit;
import java.util.function.Function;
import java.util.function.Supplier;
import org.apache.kafka.common.header.internals.RecordHeaders;
import org.apache.kafka.connect.data.Struct;
import org.apache.kafka.connect.json.JsonConverter;
import org.apache.kafka.connect.source.SourceRecord;
import org.apache.kafka.connect.storage.Converter;

/** Debezium's snapshot of a table and the changes after it, through each converter. */
public class Debezium {
    private static final String INSERTS = """
        INSERT INTO orders VALUES
            (13, 'north', 8, 12.34, 98.720, '2026-01-31 23:59:59.5Z', '2026-02-01 00:59:59.5', '2026-02-07'),
            (14, 'south', -2, -19.99, -39.98, '2026-01-30 08:00:00Z', '2026-01-30 09:00:00', '2026-02-01')
        """;
    private static final String ORACLE = """
        SELECT json_agg(sums ORDER BY day, shop) FROM (
            SELECT (created_at AT TIME ZONE 'UTC')::date::text AS day, shop, count(*)::text AS count,
                sum(quantity)::text AS quantity, sum(price)::text AS price, sum(amount)::text AS amount
            FROM orders GROUP BY 1, 2) sums
        """;
    private static final BlockingQueue<SourceRecord> RECORDS = new LinkedBlockingQueue<>();

    private static String registry;

    public static void main(String[] arguments) throws Exception {
        registry = arguments[0];
        var port = arguments[1];
        var url = "jdbc:postgresql://127.0.0.1:" + port + "/postgres?user=postgres";
        try (var connection = DriverManager.getConnection(url); var engine = engine(port)) {
            var sql = connection.createStatement();
            sql.execute(Files.readString(Path.of("schemas/orders.sql")));
            new Thread(engine).start();
            take(12);
            sql.execute(INSERTS);
            var oracle = sql.executeQuery(ORACLE);
            oracle.next();
            Output.print("oracle", Output.JSON.readTree(oracle.getString(1)));
            sql.execute("UPDATE orders SET quantity = 20, price = 18.99 WHERE id = 1");
            sql.execute("DELETE FROM orders WHERE id = 2");
            take(5);
        }
        System.exit(0);
    }

    private static DebeziumEngine<?> engine(String port) {
        var properties = new Properties();
        properties.putAll(Map.of("name", "recorder", "topic.prefix", "recorded",
            "connector.class", "io.debezium.connector.postgresql.PostgresConnector",
            "offset.storage", "org.apache.kafka.connect.storage.MemoryOffsetBackingStore",
            "plugin.name", "pgoutput", "database.hostname", "127.0.0.1", "database.port", port,
            "database.user", "postgres", "database.dbname", "postgres"));
        return DebeziumEngine.create(Connect.class).using(properties)
            .using(Debezium::ended).notifying(change -> RECORDS.add(change.value())).build();
    }

    // There is no logger, so a failure would be silent.
    private static void ended(boolean success, String message, Throwable error) {
        if (!success) {
            new IllegalStateException(message, error).printStackTrace();
            System.exit(1);
        }
    }

    private static void take(int count) throws IOException, InterruptedException {
        for (int i = 0; i < count; i++) {
            var record = Objects.requireNonNull(RECORDS.poll(60, TimeUnit.SECONDS), "no record came");
            convert("schemas", record, JsonConverter::new, Map.of("schemas.enable", true), Output::text);
            convert("plain", record, JsonConverter::new, Map.of("schemas.enable", false), Output::text);
            convert("avro", record, AvroConverter::new, Map.of("apicurio.registry.url", registry,
                "apicurio.registry.auto-register", true), Output::hex);
        }
    }

    private static void convert(String list, SourceRecord record, Supplier<Converter> converters,
            Map<String, ?> config, Function<byte[], String> show) throws IOException {
        var keys = converters.get();
        var values = converters.get();
        keys.configure(config, true);
        values.configure(config, false);
        var headers = new RecordHeaders();
        var key = keys.fromConnectData(record.topic(), headers, record.keySchema(), record.key());
        var value = values.fromConnectData(record.topic(), headers, record.valueSchema(), record.value());
        var op = record.value() instanceof Struct change ? change.getString("op") : "tombstone";
        Output.print("list", list, "name", op + " " + ((Struct) record.key()).get("id"),
            "key", show.apply(key), "value", show.apply(value), "headers", Output.hex(headers));
    }
}
