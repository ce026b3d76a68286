/** LangChain4j's embedding and scoring models, computed in this process. */
package dev.corten.langchain4j;
