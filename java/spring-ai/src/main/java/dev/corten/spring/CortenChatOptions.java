package dev.corten.spring;

import org.springframework.ai.chat.prompt.ChatOptions;
import org.springframework.ai.model.tool.DefaultToolCallingChatOptions;
import org.springframework.ai.model.tool.StructuredOutputChatOptions;

import java.util.Arrays;
import java.util.List;
import java.util.Objects;

/** Spring AI's options, and Corten's own. What none sets comes from the model's own settings. */
public final class CortenChatOptions extends DefaultToolCallingChatOptions
        implements StructuredOutputChatOptions {

    private final String outputSchema;
    private final Double minP;
    private final Double repetitionPenalty;
    private final Long seed;

    private CortenChatOptions(Builder from, DefaultToolCallingChatOptions common) {
        super(
                common.getToolCallbacks(),
                common.getToolContext(),
                common.getModel(),
                common.getFrequencyPenalty(),
                common.getMaxTokens(),
                common.getPresencePenalty(),
                common.getStopSequences(),
                common.getTemperature(),
                common.getTopK(),
                common.getTopP());
        outputSchema = from.outputSchema;
        minP = from.minP;
        repetitionPenalty = from.repetitionPenalty;
        seed = from.seed;
    }

    public static Builder builder() {
        return new Builder();
    }

    @Override
    public String getOutputSchema() {
        return outputSchema;
    }

    public Double getMinP() {
        return minP;
    }

    public Double getRepetitionPenalty() {
        return repetitionPenalty;
    }

    public Long getSeed() {
        return seed;
    }

    @Override
    public Builder mutate() {
        return builder()
                .combineWith(super.mutate())
                .outputSchema(outputSchema)
                .minP(minP)
                .repetitionPenalty(repetitionPenalty)
                .seed(seed);
    }

    private List<Object> own() {
        return Arrays.asList(outputSchema, minP, repetitionPenalty, seed);
    }

    @Override
    public boolean equals(Object other) {
        return other instanceof CortenChatOptions options
                && super.equals(other)
                && own().equals(options.own());
    }

    @Override
    public int hashCode() {
        return Objects.hash(super.hashCode(), own());
    }

    /** Null leaves an option unset. {@link dev.corten.models.Sampling} says what each means. */
    public static final class Builder extends DefaultToolCallingChatOptions.Builder<Builder>
            implements StructuredOutputChatOptions.Builder<Builder> {

        private String outputSchema;
        private Double minP;
        private Double repetitionPenalty;
        private Long seed;

        private Builder() {}

        @Override
        public Builder outputSchema(String outputSchema) {
            this.outputSchema = outputSchema;
            return this;
        }

        public Builder minP(Double minP) {
            this.minP = minP;
            return this;
        }

        public Builder repetitionPenalty(Double repetitionPenalty) {
            this.repetitionPenalty = repetitionPenalty;
            return this;
        }

        public Builder seed(Long seed) {
            this.seed = seed;
            return this;
        }

        @Override
        public Builder combineWith(ChatOptions.Builder<?> other) {
            super.combineWith(other);
            if (other.build() instanceof StructuredOutputChatOptions structured) {
                outputSchema = either(structured.getOutputSchema(), outputSchema);
            }
            if (other instanceof Builder own) {
                minP = either(own.minP, minP);
                repetitionPenalty = either(own.repetitionPenalty, repetitionPenalty);
                seed = either(own.seed, seed);
            }
            return this;
        }

        private static <T> T either(T first, T second) {
            return first == null ? second : first;
        }

        @Override
        public CortenChatOptions build() {
            return new CortenChatOptions(this, (DefaultToolCallingChatOptions) super.build());
        }
    }
}
