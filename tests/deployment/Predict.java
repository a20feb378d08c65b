import java.net.URI;
import java.net.http.*;

/** Posts three times with Java's default client. The arguments are the URL, the key and the body. */
public class Predict {
    public static void main(String[] given) throws Exception {
        var request = HttpRequest.newBuilder(URI.create(given[0]))
            .header("Authorization", "Bearer " + given[1])
            .header("Content-Type", "application/json")
            .POST(HttpRequest.BodyPublishers.ofString(given[2]))
            .build();
        var client = HttpClient.newHttpClient();
        for (int i = 0; i < 3; i++) {
            System.out.print(client.send(request, HttpResponse.BodyHandlers.ofString()).body());
        }
    }
}
