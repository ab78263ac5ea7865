# shellcheck shell=bash disable=SC2154
# Apache Kafka and the Apicurio schema registry, both from Maven Central.

kafka_version=4.3.1
kafka_jars=$cache/kafka-$kafka_version
registry_version=2.6.13.Final
registry_home=$cache/apicurio-$registry_version
light_jvm=(-XX:TieredStopAtLevel=1 -XX:+UseSerialGC -XX:-UsePerfData -Xshare:auto -Xms128m -Xmx768m)

need_maven() {
    need java default-jre-headless
    need mvn maven
}

install_kafka() {
    need java default-jre-headless
    [[ -d $kafka_jars ]] && return
    need_maven
    echo "downloading Kafka $kafka_version"
    mvn -q -B -f "$here/services.d/kafka.pom.xml" dependency:copy-dependencies \
        "-Dkafka.version=$kafka_version" "-DoutputDirectory=$kafka_jars.part"
    mv "$kafka_jars.part" "$kafka_jars"
}

install_registry() {
    need curl curl
    need java default-jre-headless
    [[ -d $registry_home ]] && return
    need_maven
    echo "downloading Apicurio Registry $registry_version"
    mkdir -p "$registry_home.part"
    (
        cd "$registry_home.part" || exit
        mvn -q -B dependency:copy -DoutputDirectory=. \
            "-Dartifact=io.apicurio:apicurio-registry-app:$registry_version:tar.gz:all"
        tar xzf ./*.tar.gz
        rm ./*.tar.gz
    )
    mv "$registry_home.part" "$registry_home"
}

configure_kafka() {
    local ports node at voters=() plain=() home cluster jvm=("${light_jvm[@]}")
    if $production; then jvm=(-Xms1g -Xmx1g); fi
    read -ra ports < <(free_ports $((brokers * 5)))
    cluster=$(openssl rand -hex 11 | sed 's/.$/A/')
    for ((node = 1; node <= brokers; node++)); do
        at=$(((node - 1) * 5))
        plain+=("127.0.0.1:${ports[at]}")
        voters+=("$node@127.0.0.1:${ports[at + 4]}")
    done
    for ((node = 1; node <= brokers; node++)); do
        home=$dir/kafka-$node
        mkdir -p "$home"
        cat "$dir/certs/server.key" "$dir/certs/server.pem" >"$home/keystore.pem"
        kafka_properties "${ports[@]:(node - 1) * 5:5}" >"$home/server.properties"
        java "${light_jvm[@]}" -cp "$kafka_jars/*" kafka.tools.StorageTool format \
            -t "$cluster" -c "$home/server.properties" \
            --add-scram "SCRAM-SHA-256=[name=tallyfold,password=$password]" \
            --add-scram "SCRAM-SHA-512=[name=tallyfold,password=$password]" >"$home/log"
        script "$home/run" java "${jvm[@]}" -cp "$kafka_jars/*" \
            "-Dlog4j2.configurationFile=$here/services.d/log4j2.properties" \
            kafka.Kafka "$home/server.properties"
        # shellcheck disable=SC2016
        script "$home/ready" bash -c \
            'grep -q "Kafka Server started" "$0/log" && : <>"/dev/tcp/127.0.0.1/$1"' \
            "$home" "${ports[(node - 1) * 5]}"
    done
    publish kafka "KAFKA=$(IFS=, && echo "${plain[*]}")" "KAFKA_TLS=127.0.0.1:${ports[1]}" \
        "KAFKA_MTLS=127.0.0.1:${ports[2]}" "KAFKA_SASL=127.0.0.1:${ports[3]}" \
        "KAFKA_JARS=$kafka_jars"
}

# kafka_properties PLAIN_PORT TLS_PORT MTLS_PORT SASL_PORT CONTROLLER_PORT
kafka_properties() {
    local security=org.apache.kafka.common.security majority=$((brokers / 2 + 1))
    cat <<TEXT
node.id=$node
process.roles=broker,controller
log.dirs=$home/data
controller.quorum.voters=$(IFS=, && echo "${voters[*]}")
controller.listener.names=CONTROLLER
inter.broker.listener.name=PLAIN
listeners=PLAIN://127.0.0.1:$1,TLS://127.0.0.1:$2,MTLS://127.0.0.1:$3,SASL://127.0.0.1:$4,CONTROLLER://127.0.0.1:$5
listener.security.protocol.map=PLAIN:PLAINTEXT,TLS:SSL,MTLS:SSL,SASL:SASL_SSL,CONTROLLER:PLAINTEXT

ssl.keystore.type=PEM
ssl.keystore.location=$home/keystore.pem
ssl.truststore.type=PEM
ssl.truststore.location=$dir/certs/ca.pem
listener.name.mtls.ssl.client.auth=required
sasl.enabled.mechanisms=PLAIN,SCRAM-SHA-256,SCRAM-SHA-512,OAUTHBEARER
listener.name.sasl.plain.sasl.jaas.config=$security.plain.PlainLoginModule required user_tallyfold="$password";
listener.name.sasl.scram-sha-256.sasl.jaas.config=$security.scram.ScramLoginModule required;
listener.name.sasl.scram-sha-512.sasl.jaas.config=$security.scram.ScramLoginModule required;
# Takes unsigned tokens, so that a test can be its own identity provider.
listener.name.sasl.oauthbearer.sasl.jaas.config=$security.oauthbearer.OAuthBearerLoginModule required unsecuredLoginStringClaim_sub="broker";

auto.create.topics.enable=false
default.replication.factor=$brokers
min.insync.replicas=$majority
offsets.topic.replication.factor=$brokers
offsets.topic.num.partitions=1
transaction.state.log.replication.factor=$brokers
transaction.state.log.min.isr=$majority
transaction.state.log.num.partitions=1
message.max.bytes=33554432
replica.fetch.max.bytes=33554432
# Records carry old timestamps.
log.retention.ms=-1
log.cleaner.backoff.ms=500
log.cleaner.dedupe.buffer.size=8388608

group.initial.rebalance.delay.ms=0
group.min.session.timeout.ms=1000
group.consumer.min.session.timeout.ms=1000
group.consumer.session.timeout.ms=6000
group.consumer.min.heartbeat.interval.ms=100
group.consumer.heartbeat.interval.ms=500
broker.heartbeat.interval.ms=500
broker.session.timeout.ms=4000
TEXT
    $production || printf '%s\n' num.network.threads=1 num.io.threads=4 background.threads=2
    # A topic or group is open to all until a test gives it an ACL. That binds those who log in.
    $production || printf '%s\n' allow.everyone.if.no.acl.found=true super.users=User:ANONYMOUS \
        authorizer.class.name=org.apache.kafka.metadata.authorizer.StandardAuthorizer
}

configure_registry() {
    local port home=$dir/registry
    port=$(free_ports 1)
    mkdir -p "$home"
    script "$home/run" java "${light_jvm[@]}" -Dquarkus.http.host=127.0.0.1 \
        "-Dquarkus.http.port=$port" -jar "$(find "$registry_home" -name '*-runner.jar')"
    script "$home/ready" curl -fsS "http://127.0.0.1:$port/apis/ccompat/v7/subjects"
    publish registry "REGISTRY=http://127.0.0.1:$port/apis/ccompat/v7"
}
