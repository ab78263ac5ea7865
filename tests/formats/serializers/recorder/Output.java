import com.fasterxml.jackson.databind.ObjectMapper;
import java.io.IOException;
import java.nio.charset.StandardCharsets;
import java.util.HexFormat;
import java.util.LinkedHashMap;
import java.util.Map;
import org.apache.kafka.common.header.Headers;

/** Prints JSON objects, one a line, for collect.py. */
class Output {
    static final ObjectMapper JSON = new ObjectMapper();

    static void print(Object... namesAndValues) throws IOException {
        System.out.write(JSON.writeValueAsBytes(object(namesAndValues)));
        System.out.println();
    }

    static Map<String, Object> object(Object... namesAndValues) {
        var object = new LinkedHashMap<String, Object>();
        for (int i = 0; i < namesAndValues.length; i += 2) {
            object.put((String) namesAndValues[i], namesAndValues[i + 1]);
        }
        return object;
    }

    static String text(byte[] bytes) {
        return bytes == null ? null : new String(bytes, StandardCharsets.UTF_8);
    }

    static String hex(byte[] bytes) {
        return bytes == null ? null : HexFormat.of().formatHex(bytes);
    }

    static Map<String, String> hex(Headers headers) {
        var all = new LinkedHashMap<String, String>();
        headers.forEach(header -> all.put(header.key(), hex(header.value())));
        return all;
    }
}
