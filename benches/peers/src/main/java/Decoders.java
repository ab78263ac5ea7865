import com.fasterxml.jackson.databind.DeserializationFeature;
import com.fasterxml.jackson.databind.ObjectMapper;
import com.google.protobuf.CodedInputStream;
import com.google.protobuf.WireFormat;
import java.io.File;
import java.io.IOException;
import java.util.Locale;
import java.util.stream.Stream;
import org.apache.avro.Schema;
import org.apache.avro.io.BinaryDecoder;
import org.apache.avro.io.DecoderFactory;

/** Each decoder builds only the fields that its job uses. The writer's schema is known at start. */
final class Decoders {
  interface Decoder<T> {
    T decode(byte[] bytes) throws IOException;
  }

  private static Schema writerSchema() throws IOException {
    return new Schema.Parser().parse(new File(System.getProperty("schema")));
  }

  static <T> Decoder<T> json(Class<T> type) {
    var mapper = new ObjectMapper().disable(DeserializationFeature.FAIL_ON_UNKNOWN_PROPERTIES);
    return mapper.readerFor(type)::readValue;
  }

  static Decoder<Job.Call> calls() throws IOException {
    return switch (System.getProperty("format")) {
      case "avro" -> avroCalls();
      case "protobuf" -> protobufCalls();
      default -> json(Job.Call.class);
    };
  }

  private enum Step { TS, API_KEY, BYTES, LONG, OPTIONAL_LONG, DOUBLE, STRING }

  /** Straight on Avro's decoder, as generated code is. Its fast reader skips fields slowly. */
  private static Decoder<Job.Call> avroCalls() throws IOException {
    Step[] steps = steps(writerSchema()).toArray(Step[]::new);
    BinaryDecoder in = DecoderFactory.get().binaryDecoder(new byte[0], null);
    return bytes -> {
      DecoderFactory.get().binaryDecoder(bytes, 5, bytes.length - 5, in);
      var call = new Job.Call();
      for (Step step : steps) {
        switch (step) {
          case TS -> call.ts = in.readLong();
          case API_KEY -> call.api_key = in.readString();
          case BYTES -> call.bytes = in.readLong();
          case LONG -> in.readLong();
          case OPTIONAL_LONG -> {
            if (in.readIndex() == 1) in.readLong();
          }
          case DOUBLE -> in.skipFixed(8);
          case STRING -> in.skipString();
        }
      }
      return call;
    };
  }

  private static Stream<Step> steps(Schema record) {
    return record.getFields().stream().flatMap(field -> switch (field.name()) {
      case "ts", "api_key", "bytes" -> Stream.of(Step.valueOf(field.name().toUpperCase(Locale.ROOT)));
      default -> switch (field.schema().getType()) {
        case RECORD -> steps(field.schema());
        case UNION -> Stream.of(Step.OPTIONAL_LONG);
        default -> Stream.of(Step.valueOf(field.schema().getType().name()));
      };
    });
  }

  /** The loop that protoc generates, less the fields that nobody reads. */
  private static Decoder<Job.Call> protobufCalls() throws IOException {
    Schema schema = writerSchema();
    int tsField = schema.getField("ts").pos() + 1;
    int keyField = schema.getField("api_key").pos() + 1;
    int bytesField = schema.getField("bytes").pos() + 1;
    return bytes -> {
      var in = CodedInputStream.newInstance(bytes, 6, bytes.length - 6);
      var call = new Job.Call();
      for (int tag; (tag = in.readTag()) != 0; ) {
        int field = WireFormat.getTagFieldNumber(tag);
        if (field == tsField) call.ts = in.readInt64();
        else if (field == keyField) call.api_key = in.readStringRequireUtf8();
        else if (field == bytesField) call.bytes = in.readInt64();
        else in.skipField(tag);
      }
      return call;
    };
  }
}
