rule extract:
    """Decode and resample shards; store their raw features and their moments."""
    output:
        receipt=RUN.receipt("extract"),
    log:
        RUN.log("extract"),
    priority: FIRST
    conda:
        ENVIRONMENT
    threads: RUN.threads("extract")
    resources:
        gpu=RUN.gpus,
        mem_mb=RUN.memory_mb("extract"),
        runtime=RUN.minutes("extract"),
    params:
        job=RUN.command,
    shell:
        "{params.job:q} --threads {threads} --gpus {resources.gpu} --log {log:q}"


if RUN.has("subsets"):

    rule subsets:
        """Choose the utterances of each subset."""
        input:
            RUN.feeding("subsets", rules.extract),
        output:
            RUN.outputs("subsets"),
            receipt=RUN.receipt("subsets"),
        log:
            RUN.log("subsets"),
        priority: FIRST
        localrule: True
        conda:
            ENVIRONMENT
        threads: RUN.threads("subsets")
        params:
            job=RUN.command,
        shell:
            "{params.job:q} --threads {threads} --log {log:q}"


rule stats:
    """Add the shards' moments up to the global statistics."""
    input:
        RUN.feeding("stats", rules.extract, *optional("subsets")),
    output:
        RUN.outputs("stats"),
        receipt=RUN.receipt("stats"),
    log:
        RUN.log("stats"),
    priority: FIRST
    localrule: True
    conda:
        ENVIRONMENT
    threads: RUN.threads("stats")
    params:
        job=RUN.command,
    shell:
        "{params.job:q} --log {log:q}"
