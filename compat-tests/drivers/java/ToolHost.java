import com.fasterxml.jackson.databind.JsonNode;
import com.fasterxml.jackson.databind.ObjectMapper;
import java.io.BufferedReader;
import java.io.ByteArrayInputStream;
import java.io.ByteArrayOutputStream;
import java.io.IOException;
import java.io.InputStream;
import java.io.InputStreamReader;
import java.io.OutputStream;
import java.io.PrintStream;
import java.net.URL;
import java.net.URLClassLoader;
import java.nio.charset.StandardCharsets;
import java.util.List;
import java.util.Map;
import java.util.concurrent.CopyOnWriteArrayList;
import java.util.concurrent.atomic.AtomicBoolean;
import org.apache.kafka.common.utils.internals.Exit;
import org.apache.kafka.tools.TopicCommand;

/**
 * Runs the main classes of Kafka's tools side by side in one JVM, which saves a second or two of CPU
 * time for each. An instance is one run, with its own standard streams, shutdown hooks, exit status
 * and copy of the tool's static fields. It speaks the line protocol of ../../README.md.
 */
final class ToolHost {
  private static final ObjectMapper JSON = new ObjectMapper();
  private static final PrintStream REPLIES = System.out;
  private static final InheritableThreadLocal<ToolHost> CURRENT = new InheritableThreadLocal<>();
  private static final URL TOOLS_JAR = TopicCommand.class.getProtectionDomain().getCodeSource().getLocation();

  private final JsonNode request;
  private final InputStream input;
  private final ByteArrayOutputStream printed = new ByteArrayOutputStream();
  private final List<Runnable> hooks = new CopyOnWriteArrayList<>();
  private final AtomicBoolean exited = new AtomicBoolean();

  private ToolHost(JsonNode request) {
    this.request = request;
    input = new ByteArrayInputStream(request.get("stdin").asText().getBytes(StandardCharsets.UTF_8));
  }

  public static void main(String[] args) throws IOException {
    var requests = new BufferedReader(new InputStreamReader(System.in, StandardCharsets.UTF_8));
    redirect();
    for (String line = requests.readLine(); line != null; line = requests.readLine()) {
      new Thread(new ToolHost(JSON.readTree(line))::run).start();
    }
    System.exit(0);
  }

  private static void redirect() {
    var output = new PrintStream(new OutputStream() {
      @Override
      public void write(int oneByte) {
        CURRENT.get().printed.write(oneByte);
      }
    }, true, StandardCharsets.UTF_8) {
      @Override
      public void close() {} // A console consumer closes its output, which the others still need.
    };
    System.setOut(output);
    System.setErr(output);
    System.setIn(new InputStream() {
      @Override
      public int read() throws IOException {
        return CURRENT.get().input.read();
      }
    });
    Exit.setShutdownHookAdder((name, hook) -> CURRENT.get().hooks.add(hook));
    Exit.Procedure exit = (status, message) -> {
      CURRENT.get().exit(status);
      throw new IllegalStateException("the tool has exited");
    };
    Exit.setExitProcedure(exit);
    Exit.setHaltProcedure(exit);
  }

  private void run() {
    CURRENT.set(this);
    try {
      var loader = new FreshTools();
      Thread.currentThread().setContextClassLoader(loader);
      Object arguments = JSON.convertValue(request.get("arguments"), String[].class);
      loader.loadClass(request.get("main_class").asText()).getMethod("main", String[].class).invoke(null, arguments);
      exit(0);
    } catch (ReflectiveOperationException error) {
      error.printStackTrace();
      exit(1);
    }
  }

  /** Only the first call counts: what a tool does after it would never have happened. */
  private void exit(int status) {
    if (exited.getAndSet(true)) {
      return;
    }
    try {
      hooks.forEach(Runnable::run);
    } finally {
      var result = Map.of("status", status, "printed", printed.toString(StandardCharsets.UTF_8));
      REPLIES.println(JSON.valueToTree(Map.of("id", request.get("id"), "result", result)).toString());
    }
  }

  /** Loads the tools' own classes anew, and shares those of the clients and libraries. */
  private static final class FreshTools extends URLClassLoader {
    FreshTools() {
      super(new URL[] {TOOLS_JAR}, ToolHost.class.getClassLoader());
    }

    @Override
    protected synchronized Class<?> loadClass(String name, boolean resolve) throws ClassNotFoundException {
      Class<?> loaded = findLoadedClass(name);
      if (loaded != null) {
        return loaded;
      }
      return findResource(name.replace('.', '/') + ".class") == null ? super.loadClass(name, resolve) : findClass(name);
    }
  }
}
