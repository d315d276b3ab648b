if RUN.has("speaker_stats"):

    rule speaker_stats:
        """Give each utterance the statistics of its speaker."""
        input:
            RUN.feeding("speaker_stats", rules.extract),
        output:
            str(RUN.layout.speakers_ready),
            receipt=RUN.receipt("speaker_stats"),
        log:
            RUN.log("speaker_stats"),
        priority: FIRST
        localrule: True
        conda:
            ENVIRONMENT
        threads: RUN.threads("speaker_stats")
        params:
            job=RUN.command,
        shell:
            "{params.job:q} --log {log:q}"


rule normalize:
    """Apply CMVN and deltas to shards."""
    input:
        RUN.feeding("normalize", rules.extract, rules.stats, *optional("speaker_stats")),
    output:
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
        runtime=RUN.minutes("normalize"),
    params:
        job=RUN.command,
    shell:
        # The C library then copies a batch without reading what it overwrites, a fifth quicker.
        "GLIBC_TUNABLES=glibc.cpu.x86_non_temporal_threshold=0x100000"
        "${{GLIBC_TUNABLES:+:$GLIBC_TUNABLES}} "
        "{params.job:q} --threads {threads} --gpus {resources.gpu} --log {log:q}"
