import java.io.IOException;
import java.math.BigDecimal;
import java.time.Instant;
import java.util.List;
import java.util.Map;
import org.apache.kafka.connect.data.Date;
import org.apache.kafka.connect.data.Decimal;
import org.apache.kafka.connect.data.Schema;
import org.apache.kafka.connect.data.SchemaBuilder;
import org.apache.kafka.connect.data.Struct;
import org.apache.kafka.connect.data.Time;
import org.apache.kafka.connect.data.Timestamp;
import org.apache.kafka.connect.json.JsonConverter;

/** Kafka Connect's JsonConverter, on each of its logical types. */
public class Connect {
    private static final Schema KEY =
        SchemaBuilder.struct().name("shop.OrderKey").field("shop_id", Schema.INT64_SCHEMA).build();
    private static final Schema MONEY = SchemaBuilder.struct().name("shop.Money")
        .field("currency", Schema.STRING_SCHEMA).field("amount", Decimal.schema(3)).build();
    private static final Schema LINE = SchemaBuilder.struct().name("shop.Line")
        .field("sku", Schema.STRING_SCHEMA).field("weight", Decimal.schema(3)).build();
    private static final Schema ORDER = SchemaBuilder.struct().name("shop.Order")
        .field("price", Decimal.schema(2))
        .field("day", Date.SCHEMA)
        .field("time", Time.SCHEMA)
        .field("at", Timestamp.SCHEMA)
        .field("blob", Schema.BYTES_SCHEMA)
        .field("total", MONEY)
        .field("fees", SchemaBuilder.map(Schema.STRING_SCHEMA, Decimal.schema(2)).build())
        .field("shelves", SchemaBuilder.map(Schema.INT32_SCHEMA, Schema.STRING_SCHEMA).build())
        .field("lines", SchemaBuilder.array(LINE).build())
        .build();

    public static void main(String[] arguments) throws IOException {
        for (var schemas : List.of(true, false)) {
            for (var decimals : List.of("BASE64", "NUMERIC")) {
                for (var price : List.of("19.99", "-0.01", "0.00", "1234567890123456789012345678.90")) {
                    send(schemas, decimals, price);
                }
            }
        }
    }

    private static void send(boolean schemas, String decimals, String price) throws IOException {
        var value = new Struct(ORDER)
            .put("price", new BigDecimal(price))
            .put("day", date("2026-01-31T00:00:00Z"))
            .put("time", date("1970-01-01T09:30:00.250Z"))
            .put("at", date("2026-01-31T09:30:00.250Z"))
            .put("blob", new byte[] {0, -1, 16})
            .put("total", new Struct(MONEY).put("currency", "€").put("amount", new BigDecimal("12.340")))
            .put("fees", Map.of("post", new BigDecimal("1.28")))
            .put("shelves", Map.of(7, "top"))
            .put("lines", List.of(line("a", "1.500"), line("b", "-0.129")));
        var truth = Output.object("shop_id", 42, "price", price, "day", "2026-01-31",
            "time", "09:30:00.250", "at", "2026-01-31T09:30:00.250Z", "blob", "00ff10",
            "total", Output.object("currency", "€", "amount", "12.340"),
            "fees", Map.of("post", "1.28"), "shelves", Map.of(7, "top"),
            "lines", List.of(Output.object("sku", "a", "weight", "1.500"),
                Output.object("sku", "b", "weight", "-0.129")));
        var config = Map.of("schemas.enable", schemas, "decimal.format", decimals);
        Output.print("name", (schemas ? "schemas, " : "no schemas, ") + decimals + ", " + price,
            "schemas", schemas, "decimal_format", decimals,
            "key", convert(config, true, new Struct(KEY).put("shop_id", 42L)),
            "value", convert(config, false, value), "truth", truth);
    }

    private static String convert(Map<String, ?> config, boolean key, Struct data) {
        var converter = new JsonConverter();
        converter.configure(config, key);
        return Output.text(converter.fromConnectData("orders", data.schema(), data));
    }

    private static Struct line(String sku, String weight) {
        return new Struct(LINE).put("sku", sku).put("weight", new BigDecimal(weight));
    }

    private static java.util.Date date(String instant) {
        return java.util.Date.from(Instant.parse(instant));
    }
}
