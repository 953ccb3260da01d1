# Run deploy/package.sh first: it puts the static binary, the CA roots and the user there.
FROM scratch
COPY target/dist/image/ /
ENV PATH=/usr/local/bin
USER 65532:65532
ENTRYPOINT ["fetchscope"]
