# Build from the repository's root: docker build -f deploy/Dockerfile -t muster .
# The project's own checks do not build this file.
FROM node:24-bookworm AS build
WORKDIR /opt/muster
COPY . .
RUN npm run setup && npm prune --omit=dev --ignore-scripts

FROM node:24-bookworm-slim
COPY --from=build /opt/muster/package.json /opt/muster/
COPY --from=build /opt/muster/node_modules /opt/muster/node_modules
COPY --from=build /opt/muster/dist /opt/muster/dist
COPY --from=build /opt/muster/examples /opt/muster/examples
RUN ln -s /opt/muster/dist/cmd/muster.js /usr/local/bin/muster \
  && install -d -o node -g node -m 700 /var/lib/muster
USER node
WORKDIR /home/node
VOLUME /var/lib/muster
EXPOSE 50051
ENTRYPOINT ["muster"]
# It speaks TLS with its own authority. Add --advertise with the name that clients use.
CMD ["serve", "--dir", "/var/lib/muster", "--listen", "0.0.0.0:50051"]
