package example;

import java.io.IOException;
import java.io.UncheckedIOException;
import java.nio.file.Files;
import java.nio.file.Path;
import java.nio.file.StandardOpenOption;
import java.util.OptionalDouble;

/**
 * A folder of files that steer the running job.
 *
 * <ul>
 *   <li>{@code rate} holds the records a second, in place of {@code --rate}.
 *   <li>{@code crash} makes the job fail once, and is removed.
 *   <li>{@code keep-crashing} makes the job fail for as long as it exists.
 *   <li>{@code hang} makes one subtask of the keyed operator hang until it is restarted, and is removed.
 *   <li>{@code starts} is written by the job: a line of time, partition and offset each time that
 *       it starts to read a partition. An offset above 0 came from a checkpoint.
 * </ul>
 */
final class Control {
    private final Options options;
    private final Path folder;
    private long nextLookMillis;

    Control(Options options) throws IOException {
        this.options = options;
        folder = Files.createDirectories(
                options.controlFolder == null
                        ? Path.of(System.getProperty("java.io.tmpdir"), "example-" + options.name.hashCode())
                        : Path.of(options.controlFolder));
    }

    OptionalDouble rate() {
        Path file = folder.resolve("rate");
        try {
            return file.toFile().exists()
                    ? OptionalDouble.of(Double.parseDouble(Files.readString(file)))
                    : OptionalDouble.empty();
        } catch (IOException | NumberFormatException halfWritten) {
            return OptionalDouble.empty();
        }
    }

    void crashIfDue(long sinceFirstStartMillis) throws IOException {
        boolean timed = sinceFirstStartMillis >= options.crashAfterMillis
                && folder.resolve("crashed").toFile().createNewFile();
        if (timed || folder.resolve("crash").toFile().delete() || folder.resolve("keep-crashing").toFile().exists()) {
            throw new IllegalStateException(options.crashMessage);
        }
    }

    void hangIfDue() throws InterruptedException {
        long now = System.currentTimeMillis();
        if (now >= nextLookMillis) {
            nextLookMillis = now + 200;
            if (folder.resolve("hang").toFile().delete()) {
                Thread.sleep(Long.MAX_VALUE);
            }
        }
    }

    void recordStart(Partition partition) {
        String line = System.currentTimeMillis() + " " + partition.number + " " + partition.offset + "\n";
        try {
            Files.writeString(folder.resolve("starts"), line, StandardOpenOption.CREATE, StandardOpenOption.APPEND);
        } catch (IOException e) {
            throw new UncheckedIOException(e);
        }
    }
}
