import java.io.File;
import java.io.IOException;
import java.nio.file.Files;
import java.nio.file.Path;

/** Compiling is a cost of starting, but on one core it goes on long into a run. */
final class Jit {
  /** Prints the CPU nanoseconds of the compiler's threads, which the harness takes off. */
  static void printCost() throws IOException {
    long nanos = 0;
    for (File thread : new File("/proc/self/task").listFiles()) {
      try {
        if (Files.readString(Path.of(thread + "/comm")).contains("CompilerThre")) {
          nanos += Long.parseLong(Files.readString(Path.of(thread + "/schedstat")).split(" ")[0]);
        }
      } catch (IOException error) {
        if (thread.exists()) throw error;
      }
    }
    System.out.println(nanos);
  }
}
