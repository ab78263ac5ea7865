import com.amazonaws.services.schemaregistry.serializers.GlueSchemaRegistryKafkaSerializer;
import com.amazonaws.services.schemaregistry.serializers.json.JsonDataWithSchema;
import java.io.IOException;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.List;
import java.util.Locale;
import java.util.Map;
import org.apache.kafka.common.header.Headers;
import org.apache.kafka.common.header.internals.RecordHeaders;
import shop.Orders;
import software.amazon.awssdk.auth.credentials.AwsBasicCredentials;
import software.amazon.awssdk.auth.credentials.StaticCredentialsProvider;

/** AWS Glue's serializer, against the endpoint in the argument. */
public class Glue {
    private static String endpoint;

    public static void main(String[] arguments) throws IOException {
        endpoint = arguments[0];
        var avro = Event.avro();
        var protobuf = Event.protobuf(Orders.Order.newBuilder());
        var schema = Files.readString(Path.of("schemas/order.schema.json"));
        var text = JsonDataWithSchema.builder(schema, Event.json().value().toString()).build();
        var json = new Event("json", Event.json().type(), null, text);
        for (var event : List.of(avro, protobuf, json)) {
            send("plain", event.withoutKey(), "NONE");
            send("zlib", event.withoutKey(), "ZLIB");
        }
        send("nested", Event.protobuf(Orders.Cart.Paid.newBuilder()).withoutKey(), "NONE");
        send("key", avro, "NONE");
        send("key", protobuf, "NONE");
    }

    private static void send(String name, Event event, String compression) throws IOException {
        var headers = new RecordHeaders();
        var key = serialize(event, compression, true, headers);
        var value = serialize(event, compression, false, headers);
        Output.print("name", event.format() + ": " + name, "format", event.format(),
            "type", event.type(), "value", Output.hex(value), "key", Output.hex(key),
            "headers", Output.hex(headers));
    }

    private static byte[] serialize(Event event, String compression, boolean key, Headers headers) {
        var credentials = StaticCredentialsProvider.create(AwsBasicCredentials.create("test", "test"));
        var serializer = new GlueSchemaRegistryKafkaSerializer(credentials, null);
        serializer.configure(Map.of("endpoint", endpoint, "region", "us-east-1",
            "schemaAutoRegistrationEnabled", true, "compression", compression,
            "dataFormat", event.format().toUpperCase(Locale.ROOT)), key);
        // A schema is named after its topic alone, so a key would be a version of the value.
        var topic = "orders-" + event.format() + (key ? "-key" : "");
        return serializer.serialize(topic, headers, key ? event.key() : event.value());
    }
}
