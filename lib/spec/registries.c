#include "lib/spec/registries.h"

/* Exact names only: each may lead to a private address, as it does behind a company's transparent cache. */
static const char *const hosts[] = {
    /* Python */
    "pypi.org", "pypi.python.org", "files.pythonhosted.org", "conda.anaconda.org", "repo.anaconda.com",
    /* JavaScript */
    "registry.npmjs.org", "registry.yarnpkg.com", "repo.yarnpkg.com", "jsr.io", "npm.jsr.io", "nodejs.org",
    /* Rust */
    "crates.io", "index.crates.io", "static.crates.io", "static.rust-lang.org",
    /* Go */
    "proxy.golang.org", "sum.golang.org",
    /* Java */
    "repo.maven.apache.org", "repo1.maven.org", "plugins.gradle.org", "plugins-artifacts.gradle.org",
    "services.gradle.org",
    /* Ruby, PHP, .NET, Elixir and Dart */
    "rubygems.org", "index.rubygems.org", "packagist.org", "repo.packagist.org", "api.nuget.org",
    "repo.hex.pm", "pub.dev",
    /* Linux distributions */
    "deb.debian.org", "security.debian.org", "archive.ubuntu.com", "security.ubuntu.com", "ports.ubuntu.com",
    "dl-cdn.alpinelinux.org"};

bool registries_have(const Destination *destination) {
    if (destination->port != 80 && destination->port != 443)
        return false;
    for (size_t i = 0; i < COUNT(hosts); i++)
        if (text_is(hosts[i], destination->host))
            return true;
    return false;
}
