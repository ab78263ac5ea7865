import com.fasterxml.jackson.databind.DeserializationFeature;
import com.fasterxml.jackson.databind.ObjectMapper;
import com.google.protobuf.CodedInputStream;
import com.google.protobuf.WireFormat;
import java.io.File;
import java.io.IOException;
import org.apache.avro.Schema;
import org.apache.avro.SchemaBuilder;
import org.apache.avro.generic.GenericData;
import org.apache.avro.generic.GenericDatumReader;
import org.apache.avro.generic.GenericRecord;
import org.apache.avro.io.BinaryDecoder;
import org.apache.avro.io.DecoderFactory;

/** Each decoder builds only the fields that its job uses. The writer's schema is known at start. */
final class Decoders {
  interface Decoder<T> {
    T decode(byte[] bytes) throws IOException;
  }

  static Schema writerSchema() throws IOException {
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

  private static Decoder<Job.Call> avroCalls() throws IOException {
    var wanted = SchemaBuilder.record("Event").fields()
        .requiredLong("ts").requiredString("api_key").requiredLong("bytes").endRecord();
    GenericData.setStringType(wanted.getField("api_key").schema(), GenericData.StringType.String);
    var data = new GenericData().setFastReaderEnabled(true);
    var reader = new GenericDatumReader<GenericRecord>(writerSchema(), wanted, data);
    var record = new GenericData.Record(wanted);
    BinaryDecoder reused = DecoderFactory.get().binaryDecoder(new byte[0], null);
    return bytes -> {
      reader.read(record, DecoderFactory.get().binaryDecoder(bytes, 5, bytes.length - 5, reused));
      return new Job.Call((long) record.get(0), (String) record.get(1), (long) record.get(2));
    };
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
