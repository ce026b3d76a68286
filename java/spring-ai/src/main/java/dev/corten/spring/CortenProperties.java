package dev.corten.spring;

import dev.corten.models.Assistant;
import dev.corten.models.Precision;

import org.springframework.boot.context.properties.ConfigurationProperties;
import org.springframework.boot.context.properties.bind.DefaultValue;

import java.util.List;
import java.util.Map;

/** The starter's properties. A misspelt one is refused. */
@ConfigurationProperties(prefix = CortenProperties.PREFIX, ignoreUnknownFields = false)
record CortenProperties(
        @DefaultValue Chat chat,
        @DefaultValue Embedding embedding,
        @DefaultValue Reranker reranker) {

    static final String PREFIX = "spring.ai.corten";

    /**
     * The chat model.
     *
     * @param model Name on the Hugging Face Hub, or path of a folder or a GGUF file.
     * @param file GGUF file to take from that repository on the Hub.
     * @param precision Precision of the weights. By default float32, or that of a GGUF file.
     * @param slots Replies that are written at once, and conversations that stay read.
     * @param variables Variables for the chat template, such as enable_thinking.
     * @param temperature Divides the logits. 0 takes the likeliest token.
     * @param topK Number of the likeliest tokens to draw among.
     * @param topP Share of the probability to draw among.
     * @param minP Least share of the likeliest token's probability.
     * @param repetitionPenalty Divides the logits of the tokens so far.
     * @param frequencyPenalty Taken from a token's logit for each time that the reply has it.
     * @param presencePenalty Taken from the logit of each token that the reply has.
     * @param seed Makes the draws repeatable.
     * @param maxTokens Most tokens in a reply.
     * @param stopSequences Texts that end a reply.
     */
    record Chat(
            String model,
            String file,
            Precision precision,
            @DefaultValue("" + Assistant.DEFAULT_SLOTS) int slots,
            @DefaultValue Map<String, String> variables,
            Double temperature,
            Integer topK,
            Double topP,
            Double minP,
            Double repetitionPenalty,
            Double frequencyPenalty,
            Double presencePenalty,
            Long seed,
            Integer maxTokens,
            List<String> stopSequences) {

        CortenChatOptions options() {
            return CortenChatOptions.builder()
                    .model(model)
                    .temperature(temperature)
                    .topK(topK)
                    .topP(topP)
                    .minP(minP)
                    .repetitionPenalty(repetitionPenalty)
                    .frequencyPenalty(frequencyPenalty)
                    .presencePenalty(presencePenalty)
                    .seed(seed)
                    .maxTokens(maxTokens)
                    .stopSequences(stopSequences)
                    .build();
        }
    }

    /**
     * The embedding model.
     *
     * @param model Name on the Hugging Face Hub, or path of a folder or a GGUF file.
     * @param file GGUF file to take from that repository on the Hub.
     * @param precision Precision of the weights. By default float32, or that of a GGUF file.
     */
    record Embedding(
            @DefaultValue("sentence-transformers/all-MiniLM-L6-v2") String model,
            String file,
            Precision precision) {}

    /**
     * The cross-encoder.
     *
     * @param model Name on the Hugging Face Hub, or path of a folder.
     * @param precision Precision of the weights. By default float32.
     * @param topN Most documents to keep. By default all.
     */
    record Reranker(String model, Precision precision, Integer topN) {}
}
