rule extract:
    """Decode and resample a shard; store its raw features and their moments."""
    output:
        features=RUN.outputs("extract")[0],
        index=RUN.outputs("extract")[1],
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
        runtime=RUN.minutes,
    params:
        job=RUN.command,
    shell:
        "{params.job:q} --threads {threads} --gpus {resources.gpu} --log {log:q}"


rule stats:
    """Add the shards' moments up to the global statistics."""
    input:
        of_all(rules.extract.output.index, "raw", splits=RUN.gathered_splits),
    output:
        matrix=RUN.outputs("stats")[0],
        receipt=RUN.receipt("stats"),
    log:
        RUN.log("stats"),
    priority: FIRST
    localrule: True
    conda:
        ENVIRONMENT
    params:
        job=RUN.command,
    shell:
        "{params.job:q} --log {log:q}"
