# What each agent says when its model is `scripted/replies.yaml`, whatever it is asked.
editor:
  - text: I will get the facts and an opening at the same time.
    pace: 25ms
    calls:
      - name: transfer_to_agents_parallel
        arguments:
          transfers:
            - {agent: researcher, message: Give three facts about RAG.}
            - {agent: writer, message: Write a headline and an opening on RAG.}
  - pace: 15ms
    text: |
      The Model That Looks It Up

      A language model answers from memory, and memory goes stale.
      Retrieval-augmented generation lets it open the book first: a search finds
      the passages that matter, and the model answers from those. New knowledge
      needs no retraining, and an answer can cite its sources. But it is only as
      good as the search behind it.

researcher:
  - delay: 200ms
    pace: 30ms
    text: |
      1. RAG searches your documents and puts the best passages in the prompt.
      2. New knowledge needs no retraining, and answers can cite their sources.
      3. If the search misses, the answer suffers.

writer:
  - delay: 300ms
    pace: 35ms
    text: |
      The Model That Looks It Up
      A language model answers from memory, and memory goes stale.
      Retrieval-augmented generation lets it open the book first.
