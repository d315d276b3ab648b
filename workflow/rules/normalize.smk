if RUN.has("speaker_stats"):

    rule speaker_stats:
        """Give each utterance the statistics of its speaker."""
        input:
            of_all(rules.extract.output.index, "raw"),
        output:
            ready=str(RUN.layout.speakers_ready),
            receipt=RUN.receipt("speaker_stats"),
        log:
            RUN.log("speaker_stats"),
        priority: FIRST
        localrule: True
        conda:
            ENVIRONMENT
        params:
            job=RUN.command,
        shell:
            "{params.job:q} --log {log:q}"


rule normalize:
    """Apply CMVN and deltas to a shard."""
    input:
        of_same(rules.extract.output.receipt, "raw"),
        ancient(rules.stats.output.matrix) if SETTINGS.needs_global_stats else [],
        ancient(rules.speaker_stats.output.ready) if SETTINGS.needs_speaker_stats else [],
    output:
        RUN.outputs("normalize"),
        receipt=RUN.receipt("normalize"),
    log:
        RUN.log("normalize"),
    priority: FIRST
    conda:
        ENVIRONMENT
    threads: RUN.threads("normalize")
    resources:
        gpu=RUN.gpus,
        mem_mb=RUN.memory_mb("normalize"),
        runtime=RUN.minutes,
    params:
        job=RUN.command,
    shell:
        "{params.job:q} --threads {threads} --gpus {resources.gpu} --log {log:q}"


MADE_BY = {"raw": rules.extract, "normalized": rules.normalize}
