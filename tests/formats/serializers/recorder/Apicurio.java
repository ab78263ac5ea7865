import io.apicurio.registry.serde.avro.AvroKafkaSerializer;
import io.apicurio.registry.serde.jsonschema.JsonSchemaKafkaSerializer;
import io.apicurio.registry.serde.protobuf.ProtobufKafkaSerializer;
import java.io.IOException;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import org.apache.kafka.common.header.Headers;
import org.apache.kafka.common.header.internals.RecordHeaders;
import org.apache.kafka.common.serialization.Serializer;
import shop.Orders;
import shop.Referring;

/** Apicurio's serializers, 2 or 3 by the class path. Both can use a registry's v2 API. */
public class Apicurio {
    private static final String HEADERS = "headers.enabled=true";
    private static final String PREFIX = "headers.enabled=false";
    private static final String JSON = "avro.encoding=JSON";
    private static final String NO_REF = "serde.send-type-ref=false";
    private static final String INDEXES = "serde.send-indexes=true";
    // Validation refuses every nested message.
    private static final String UNCHECKED = "serde.validation-enabled=false";
    private static final String HANDLER = "id-handler=io.apicurio.registry.serde.";

    private static String registry;
    private static String version;

    public static void main(String[] arguments) throws IOException {
        registry = arguments[0];
        version = arguments[1];
        if (version.startsWith("2.")) {
            second();
        } else {
            third();
        }
        // The HTTP client's threads would keep the JVM alive.
        System.exit(0);
    }

    private static void second() throws IOException {
        for (var event : orders()) {
            send("default", event, "global", 0);
            send("content id in headers", event, "content", 0, "use-id=contentId");
            send("prefix", event, "global", 8, PREFIX);
            send("4-byte prefix", event, "global", 4, PREFIX, HANDLER + "Legacy4ByteIdHandler");
        }
        var avro = Event.avro().withoutKey();
        send("JSON encoding in headers", avro, "global", 0, JSON);
        send("JSON encoding after a prefix", avro, "global", 8, JSON, PREFIX);
        send("reference", avro, "global", 0, "dereference-schema=false");
        send("reference", referring(), "global", 0);
        send("nested", nested(), "global", 0, UNCHECKED);
        send("nested after a prefix", nested(), "global", 8, UNCHECKED, PREFIX);
        for (var event : keyed()) {
            send("key", event, "global", 0);
            send("key after a prefix", event, "global", 8, PREFIX);
        }
    }

    private static void third() throws IOException {
        for (var event : orders()) {
            send("default", event, "content", 4);
            send("global id", event, "global", 4, "use-id=globalId");
            send("headers", event, "content", 0, HEADERS);
            send("8-byte prefix", event, "content", 8, HANDLER + "Legacy8ByteIdHandler");
        }
        var avro = Event.avro().withoutKey();
        send("JSON encoding in headers", avro, "content", 0, JSON, HEADERS);
        send("JSON encoding after a prefix", avro, "content", 4, JSON);
        send("reference in a group", avro, "content", 4, "artifact.group-id=recorded");
        send("reference", referring(), "content", 4);
        var protobuf = Event.protobuf(Orders.Order.newBuilder()).withoutKey();
        send("no type ref", protobuf, "content", 4, NO_REF);
        send("no type ref, headers", protobuf, "content", 0, NO_REF, HEADERS);
        send("indexes", protobuf, "content", 4, NO_REF, INDEXES);
        send("type ref and indexes", protobuf, "content", 4, INDEXES);
        send("nested", nested(), "content", 4, UNCHECKED);
        send("nested, indexes", nested(), "content", 4, UNCHECKED, NO_REF, INDEXES);
        for (var event : keyed()) {
            send("key", event, "content", 4);
            send("key in headers", event, "content", 0, HEADERS);
        }
    }

    private static List<Event> keyed() throws IOException {
        return List.of(Event.avro(), Event.protobuf(Orders.Order.newBuilder()));
    }

    private static List<Event> orders() throws IOException {
        return List.of(keyed().get(0).withoutKey(), keyed().get(1).withoutKey(), Event.json());
    }

    private static Event nested() throws IOException {
        return Event.protobuf(Orders.Cart.Paid.newBuilder()).withoutKey();
    }

    private static Event referring() throws IOException {
        return Event.protobuf(Referring.Order.newBuilder()).withoutKey();
    }

    /** idBytes is the width of the id in the prefix, or 0 where the id is in a header. */
    private static void send(String name, Event event, String id, int idBytes, String... options)
            throws IOException {
        var config = new HashMap<String, Object>();
        config.put("apicurio.registry.url", registry);
        config.put("apicurio.registry.auto-register", "true");
        if (event.format().equals("json")) {
            config.put("apicurio.registry.artifact.schema.location", "schemas/order.schema.json");
        }
        for (var option : options) {
            config.put("apicurio.registry." + option.split("=")[0], option.split("=")[1]);
        }
        var title = version + " " + event.format() + ": " + name;
        // A topic a case makes global ids differ from content ids.
        var topic = "recorded-" + title.replaceAll("\\W+", "-");
        var headers = new RecordHeaders();
        var key = serialize(event, config, true, topic, headers);
        var value = serialize(event, config, false, topic, headers);
        Output.print("name", title, "serializer", version, "options", options, "id", id,
            "id_bytes", idBytes, "format", event.format(), "type", event.type(),
            "value", Output.hex(value), "key", Output.hex(key), "headers", Output.hex(headers));
    }

    @SuppressWarnings({"rawtypes", "unchecked"})
    private static byte[] serialize(
            Event event, Map<String, Object> config, boolean key, String topic, Headers headers) {
        Serializer serializer = switch (event.format()) {
            case "avro" -> new AvroKafkaSerializer();
            case "protobuf" -> new ProtobufKafkaSerializer();
            default -> new JsonSchemaKafkaSerializer();
        };
        serializer.configure(config, key);
        return serializer.serialize(topic, headers, key ? event.key() : event.value());
    }
}
