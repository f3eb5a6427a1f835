#include "lib/spec/peer.h"

#include "lib/net/url.h"

char *peer_prepare_request(const Peer *peer, HttpRequest *request) {
    char *url = url_join(peer->url, request->url);
    request->url = url;
    request->bearer = peer->token;
    request->reach = REACH_SWARM;
    return url;
}
