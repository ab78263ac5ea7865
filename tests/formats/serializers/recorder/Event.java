import com.google.protobuf.Message;
import com.google.protobuf.TextFormat;
import java.io.File;
import java.io.IOException;
import java.math.BigDecimal;
import java.nio.ByteBuffer;
import java.time.Instant;
import java.util.List;
import org.apache.avro.Schema;
import org.apache.avro.SchemaBuilder;
import org.apache.avro.generic.GenericRecord;
import org.apache.avro.generic.GenericRecordBuilder;
import shop.Orders;

/** The one order that every registry's serializer is given, in each format. */
record Event(String format, String type, Object key, Object value) {
    private static final Instant AT = Instant.parse("2026-01-31T09:30:00.250Z");

    static Event avro() throws IOException {
        var order = new Schema.Parser().parse(new File("schemas/order.avsc"));
        var line = order.getField("lines").schema().getElementType();
        var amount = ByteBuffer.wrap(new BigDecimal("12.340").unscaledValue().toByteArray());
        var total = fill(order.getField("total").schema(), "€", amount);
        var lines = List.of(fill(line, "a", 2), fill(line, "b", 3));
        var key = SchemaBuilder.record("shop.OrderKey").fields().requiredLong("shop_id").endRecord();
        var value = fill(order, AT.toEpochMilli(), -7L, total, "hi", lines);
        return new Event("avro", order.getFullName(), fill(key, 42L), value);
    }

    static Event protobuf(Message.Builder value) throws IOException {
        TextFormat.merge("""
            at { seconds: %d nanos: %d } id: -7 total { currency: "€" amount: "12.340" } note: "hi"
            lines { sku: "a" quantity: 2 } lines { sku: "b" quantity: 3 }
            """.formatted(AT.getEpochSecond(), AT.getNano()), value);
        var key = Orders.OrderKey.newBuilder().setShopId(42).build();
        return new Event("protobuf", value.getDescriptorForType().getFullName(), key, value.build());
    }

    static Event json() throws IOException {
        return new Event("json", "Order", null, Output.JSON.readTree("""
            {"at": "%s", "id": -7, "total": {"currency": "€", "amount": "12.340"}, "note": "hi",
             "lines": [{"sku": "a", "quantity": 2}, {"sku": "b", "quantity": 3}]}
            """.formatted(AT)));
    }

    Event withoutKey() {
        return new Event(format, type, null, value);
    }

    private static GenericRecord fill(Schema schema, Object... values) {
        var builder = new GenericRecordBuilder(schema);
        schema.getFields().forEach(field -> builder.set(field, values[field.pos()]));
        return builder.build();
    }
}
