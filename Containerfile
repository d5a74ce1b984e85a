# The image that the Helm chart runs. docs/kubernetes.md says how to build and use it.

# Any Debian 12 or later will do.
ARG BASE=debian:13-slim

FROM ${BASE} AS builder
WORKDIR /source
COPY scripts/common.sh scripts/install-deps scripts/
COPY scripts/deps/build.apt scripts/deps/
RUN scripts/install-deps build && apt-get install -y --no-install-recommends dpkg-dev
COPY . .
ARG DEB_BUILD_OPTIONS
RUN eval "$(DEB_BUILD_MAINT_OPTIONS=hardening=+all dpkg-buildflags --export=sh)" \
    && scripts/build --prefix=/usr --disable-dependency-tracking \
    && install -D --strip -t /programs build/nettrace build/nettrace-ship build/nettraced \
    && dpkg-shlibdeps -O /programs/* | sed 's/^shlibs:Depends=//' >/depends

FROM ${BASE}
COPY --from=builder /depends /usr/share/doc/nettraced/depends
COPY LICENSE /usr/share/doc/nettraced/
RUN apt-get update \
    && DEBIAN_FRONTEND=noninteractive apt-get satisfy -y --no-install-recommends \
        "$(cat /usr/share/doc/nettraced/depends)" ca-certificates libcap2-bin \
    && apt-get clean \
    && rm -rf /var/lib/apt/lists/*

# The daemon shares the node's processes, so its ids lie where neither hosts nor images put users.
RUN groupadd --gid 60900 nettrace \
    && for user in 60901:nettraced 60902:nettrace-ship 60903:nettrace-metrics; do \
        useradd --uid "${user%:*}" --key UID_MAX=60903 --gid nettrace --no-log-init \
            --home-dir / --shell /usr/sbin/nologin "${user#*:}" || exit; \
    done \
    && install -d -o nettraced -g nettrace -m 0750 /var/lib/nettraced /run/nettraced \
    && install -d -o nettrace-ship -g nettrace -m 0750 /var/lib/nettraced-ship

# Kubernetes hands no capability to a user other than root, except through a program's file. The
# daemon gets those of these that its container is granted, and no other program gets any.
COPY --from=builder /programs /usr/bin/
RUN setcap cap_dac_override,cap_sys_ptrace,cap_sys_admin,cap_perfmon,cap_bpf,cap_syslog=p \
    /usr/bin/nettraced

USER 60901:60900
CMD ["nettraced", "--no-network"]
