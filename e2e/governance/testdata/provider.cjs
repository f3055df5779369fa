// An OpenID provider on a free loopback port. It prints its issuer.
const { createServer } = require('node:http');
const { generateKeyPairSync, verify } = require('node:crypto');
const { Provider, errors } = require('oidc-provider');

const exchange = 'urn:ietf:params:oauth:grant-type:token-exchange';
const { privateKey, publicKey } = generateKeyPairSync('rsa', { modulusLength: 2048 });
const resourceServer = (audience) => ({ audience, scope: 'crm.read', accessTokenFormat: 'jwt' });
const client = (id, ...grants) => ({
  client_id: id, client_secret: process.env.CLIENT_SECRET, grant_types: grants, redirect_uris: [], response_types: [],
});

const server = createServer().listen(0, '127.0.0.1', () => {
  const issuer = `http://127.0.0.1:${server.address().port}`;
  const provider = new Provider(issuer, {
    clients: [client('ann', 'client_credentials'), client('fold', 'client_credentials', exchange)],
    jwks: { keys: [privateKey.export({ format: 'jwk' })] },
    extraTokenClaims: (_, token) => (token.clientId === 'ann' ? { groups: ['eng'] } : undefined),
    features: {
      devInteractions: { enabled: false },
      clientCredentials: { enabled: true },
      resourceIndicators: { enabled: true, getResourceServerInfo: (_, resource) => resourceServer(resource) },
    },
  });

  // The library leaves RFC 8693 to its user.
  provider.registerGrantType(exchange, async (ctx) => {
    const { subject_token: subject = '', subject_token_type: type, audience, scope } = ctx.oidc.params;
    const [header, payload, signature = ''] = subject.split('.');
    if (type !== 'urn:ietf:params:oauth:token-type:access_token'
      || !verify('sha256', Buffer.from(`${header}.${payload}`), publicKey, Buffer.from(signature, 'base64url'))) {
      throw new errors.InvalidRequest('bad subject_token');
    }
    const token = new provider.AccessToken({ accountId: JSON.parse(Buffer.from(payload, 'base64url')).sub, client: ctx.oidc.client, scope });
    token.resourceServer = new provider.ResourceServer(audience, resourceServer(audience));
    ctx.body = { access_token: await token.save(), issued_token_type: type, token_type: 'Bearer', expires_in: token.expiration };
  }, ['subject_token', 'subject_token_type', 'requested_token_type', 'audience', 'scope']);

  server.on('request', provider.callback());
  console.log(`issuer ${issuer}`);
});
