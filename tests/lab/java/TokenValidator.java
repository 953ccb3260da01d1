import java.io.IOException;
import java.nio.charset.StandardCharsets;
import java.util.Base64;
import java.util.Set;
import javax.security.auth.callback.Callback;
import javax.security.auth.callback.UnsupportedCallbackException;
import org.apache.kafka.common.security.oauthbearer.OAuthBearerExtensionsValidatorCallback;
import org.apache.kafka.common.security.oauthbearer.OAuthBearerToken;
import org.apache.kafka.common.security.oauthbearer.OAuthBearerValidatorCallback;
import org.apache.kafka.common.security.oauthbearer.OAuthBearerValidatorCallbackHandler;

/**
 * Kafka's own check of signed tokens, which also demands the extension logicalCluster=c1. A token in
 * the form of Amazon MSK's is written to the log, and accepted without any check.
 */
public final class TokenValidator extends OAuthBearerValidatorCallbackHandler {
    private static final String EXTENSION = "logicalCluster";

    private record MskToken(
            String value, Set<String> scope, long lifetimeMs, String principalName, Long startTimeMs)
            implements OAuthBearerToken {}

    @Override
    public void handle(Callback[] callbacks) throws IOException, UnsupportedCallbackException {
        for (Callback callback : callbacks) {
            if (callback instanceof OAuthBearerValidatorCallback check
                    && !check.tokenValue().contains(".")) {
                byte[] url = Base64.getUrlDecoder().decode(check.tokenValue());
                System.out.println("msk " + new String(url, StandardCharsets.UTF_8));
                long end = System.currentTimeMillis() + 900_000;
                check.token(new MskToken(check.tokenValue(), Set.of(), end, "admin", null));
            } else if (callback instanceof OAuthBearerExtensionsValidatorCallback check
                    && !(check.token() instanceof MskToken)
                    && !"c1".equals(check.inputExtensions().map().get(EXTENSION))) {
                check.error(EXTENSION, "it must be c1");
            } else {
                super.handle(new Callback[] {callback});
            }
        }
    }
}
